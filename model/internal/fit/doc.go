// Package fit estimates a deployment from measured runs, benchmark totals and logs.
//
// The loads are replayed on the engine, and the costs are moved until the replayed
// TTFTs and decode times match the measured ones. Keys that cannot move smoothly
// are searched for, and the admission limit is read from who was rejected.
//
// Read fit.go for the stages in order, gather.go and problem.go for the evidence as one list
// of rows, and candidate.go for what is being fitted. search.go tries the settings of structure.go and
// the costs of rarer.go and floor.go, and claim.go says what each must explain.
// trust.go weighs the runs, cache.go sizes the cache, and prune.go drops idle costs. The uncertainty
// comes from spread.go, rivals.go and heldout.go. result.go, grade.go, unpinned.go and gaps.go write it down.
//
// The packages below this one each hold one idea, and none imports it:
//
//	evidence   runs, totals and timed passes, turned into residuals
//	solve      costs from residuals, and their covariance
//	admission  the limit that explains the rejections
//	estimate   which keys are open, and the result
//	stats      small numerical methods
//	logfit     timed passes and settings from a log, which package schedlog reads
//
// Once the context ends, every replay returns at once and its result means nothing.
// The stages do not each report that: Fit looks at the context before it returns.
package fit
