// Package scenarios describes traffic and plays the client's part in it. The
// load generator and the predictor share the one Driver, so a seed means the
// same arrivals, sizes, turns and retries to both.
//
// To read it:
//
//   - scenario.go has the keys of the file. load.go reads one, and check.go
//     holds its keys against each other.
//   - driver.go decides when each attempt is sent. source.go makes a stream's
//     conversations, at the times of arrivals.go and with the sizes of
//     lengths.go, all drawn from random.go.
//   - replay.go holds requests that are already known: a run's, or those that
//     internal/trace reads from a file.
//   - dataset.go sends the real conversations that internal/dataset reads.
//   - text.go turns a prompt into words.
package scenarios
