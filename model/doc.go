// Package model describes a deployment, predicts what a scenario will measure on
// it, and fits a deployment to runs that were measured.
//
// Read deployment.go for the keys, simulate.go for how a scenario's clients drive
// the engine, and fit.go for the steps of a fit.
package model
