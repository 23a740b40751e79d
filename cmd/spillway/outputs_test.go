package main

import (
	"regexp"
	"slices"
	"testing"

	"github.com/spf13/pflag"
)

func TestEveryFlagThatTakesAPathIsGuarded(t *testing.T) {
	takesPath := regexp.MustCompile("`(FILE|DIR|RUN|DEPLOYMENT)`")
	guarded := slices.Concat(outputPathFlags, inputPathFlags)
	for _, cmd := range commands(new(app)) {
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if takesPath.MatchString(f.Usage) && !slices.Contains(guarded, f.Name) {
				t.Errorf("%s --%s is in neither outputPathFlags nor inputPathFlags", cmd.Name(), f.Name)
			}
		})
	}
}
