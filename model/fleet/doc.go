// Package fleet finds the cheapest fleet that meets a scenario's SLO, and the autoscaler that follows its load.
// Every figure comes from plan's evaluator, and the same input gives the same answer.
//
// Start with [Size] in fleet.go, and result.go for what it returns. The steps:
//
//   - layout.go lists the kinds of fleet: each hardware, colocated or PD, one pool or several. It rules out those
//     that cannot hold a prompt, or serve one in time.
//   - traffic.go finds the peak, and a sample of a large scenario. bench.go judges one fleet on either.
//   - search.go finds the fewest replicas of a kind, with the settings of settings.go.
//   - option.go prices the winners, growth.go repeats the search for more users, and verdict.go puts it into words.
//   - autoscale.go tunes an autoscaler on one of the signals of signal.go. replay.go runs it, by the rules of
//     internal/hpa.
package fleet
