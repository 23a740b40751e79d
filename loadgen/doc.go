// Package loadgen sends a scenario to an LLM server and records every attempt.
//
// Read run.go first, for the life of a run. Before the load, preflight.go asks
// the server what it is and tries two requests in each lane, strict.go finds what
// it takes if it refuses those, and survey.go holds the scenario against what was
// learnt. During the load, dispatch.go has vegeta pace the attempts, record.go
// writes each down, and watchdog.go stops a run that cannot end by itself.
//
// The parts are under internal/, here in the order in which an attempt meets them:
//
//   - codec writes a request and reads an event, with one file for each API.
//   - exchange sends the request, once.
//   - sse frames the stream that comes back.
//   - reply times it, and tells success, rejection and failure apart.
//   - audit warns where the run was not what the scenario meant.
//
// Package calibrate chooses the load of [Calibrate].
package loadgen
