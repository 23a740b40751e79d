// Package record holds what joins Spillway's stages: one record per attempt,
// the RUN folder that stores them, and the exact summary drawn from them.
//
// To read it:
//
//   - request.go and run.go have the record and the run in memory.
//     packed.go holds a long run in less of it.
//   - summary.go says what a summary holds. tally.go builds one, with
//     goodput.go for requests that were retried and stats.go for quantiles.
//   - folder.go has the RUN folder and its run.json, and line.go one stored attempt.
//   - writer.go records a run while it happens, save.go writes a finished one,
//     and open.go reads either back.
//   - merge.go joins the shards of a run.
package record
