package main

import "runtime/debug"

// releaseVersion is set by the linker in release builds.
var releaseVersion string

// version is the release's name, or else what the Go tool recorded of the module.
func version() string {
	if releaseVersion != "" {
		return releaseVersion
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
