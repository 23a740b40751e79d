// Package plan turns a scenario and a deployment into the settings that serve the most requests in time, and the
// flags that set them. It also sweeps keys over a grid, and draws hit-rate curves. Every figure comes from a
// simulation, and the same input gives the same advice.
//
// Start with [Advise] in plan.go. It works in four steps, with packages of model/internal that package fleet shares:
//
//   - Propose. lever lists the settings that may change. hosttier sizes the cache, from the curve
//     of hitrate.
//   - Evaluate. evaluate runs every candidate on the same draws, of the scenario and of an overload, and has
//     package slo judge it. [RunSweep] uses the same evaluator.
//   - Rank. choose holds the order of preference, and the search that decide.go runs.
//   - Explain. findings.go gathers the figures, with headroom.go, remedies.go and doubts.go. verdict.go, changes.go,
//     why_limit.go, why_cache.go, review.go and warnings.go put them into words, and package flags into flags.
//
// The advice is a deployment. Its flags and its overrides are both read from that deployment, and what is known of
// a server comes from its profile in internal/servers.
package plan
