// Package history holds what servers' metrics showed over time, whoever scraped them.
// It opens no connection.
//
// A Collector takes series as they were stored (collector.go, names.go), and sorts them
// into replicas whose counters never fall (assemble.go, curve.go). A History then says
// how much happened in any span (history.go), and what the metrics show of the server
// (server.go). openmetrics.go feeds a Collector from a file.
package history
