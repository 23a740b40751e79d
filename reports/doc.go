// Package reports writes runs, predictions and advice for people and for scripts: as text for a
// terminal, as JSON, and as one HTML file.
//
// Start with page.go, which says what an HTML report holds, and chart.go, the one description of a
// chart that svg.go and echarts.go both draw. The text_*.go files write to a terminal.
//
// Names and server messages come from outside, so every writer here keeps them as text.
package reports
