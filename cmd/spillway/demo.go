package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/loadgen"
	"github.com/spillway-llm/spillway/model"
)

// The demo is in three files: this one has the command, demo_story.go the steps that it tells,
// and demo_server.go the runs in compressed time.

const (
	demoFolder = "spillway-demo"

	// demoSpeed fits the story into about 40 s, at a pace that two cores can keep.
	demoSpeed    = 50
	maxDemoSpeed = 1000
)

func newDemoCommand(a *app) *cobra.Command {
	d := &demo{app: a, connect: overLoopback}
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run the whole job on a simulated server, in about 40 s",
		Long: `Replay an overload incident on the built-in simulated server, over real HTTP:
measure the unbounded queue, fit, advise, and measure again with the advice
applied. Then compare a shared-prefix load with and without HiCache, and
size a fleet for more of it.

It needs no GPU, file or network, and leaves its runs and reports in a folder.`,
		Example: `  spillway demo
  spillway demo --out incident --speed 20`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return d.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&d.out, "out", "", "`DIR` for the results (default "+demoFolder+", numbered if that exists)")
	flags.BoolVar(&d.overwrite, "overwrite", false, "replace the results of an earlier demo")
	flags.Float64Var(&d.speed, "speed", demoSpeed, "simulated seconds per real second; lower it on a busy machine")
	return cmd
}

type demo struct {
	*app
	out       string
	overwrite bool
	speed     float64
	// connect serves a handler, and says how to reach it.
	connect func(http.Handler) (loadgen.Config, io.Closer, error)

	line  *progressLine
	files *result     // published at the end, whereas the story is told as it happens
	busy  atomic.Bool // this machine could not keep up with a run

	server *model.Deployment // the truth
	fitted *model.Deployment // what the first run shows of it
}

func (d *demo) run(ctx context.Context) error {
	if inRange := d.speed >= 1 && d.speed <= maxDemoSpeed; !inRange { // false for NaN too
		return badInput(fmt.Errorf("--speed must be between 1 and %d", maxDemoSpeed))
	}
	if err := d.chooseFolder(); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	d.files = d.newResult()
	d.line = d.progress()
	defer d.line.Done()

	d.say("%s", d.disclosure())
	if err := d.incident(ctx); err != nil {
		return err
	}
	if err := d.sharedPrefixes(ctx); err != nil {
		return err
	}
	if err := d.sizeFleet(ctx); err != nil {
		return err
	}
	if err := d.files.publish(ctx); err != nil {
		return err
	}
	d.say("\nReports: %s, %s and %s",
		printable(d.path(incidentPage)), printable(d.path(hiCachePage)), printable(d.path(fleetPage)))
	d.say("For your own server: spillway plan burst --url http://HOST:PORT")
	if d.busy.Load() {
		fmt.Fprintln(d.stderr, "warning: this machine was too busy to send on time, which blurs the figures; "+
			"a lower --speed sharpens them")
	}
	return nil
}

// chooseFolder fails before the runs, not after them.
func (d *demo) chooseFolder() error {
	taken := func() bool { return holdsFiles(d.out) && !d.overwrite }
	if d.out == "" {
		d.out = demoFolder
		for n := 2; taken(); n++ {
			d.out = fmt.Sprintf("%s-%d", demoFolder, n)
		}
	}
	if taken() {
		return badInput(fmt.Errorf("--out %s is not empty: name another folder, or add --overwrite", d.out))
	}
	if err := tryMakingFolder(d.out); err != nil {
		return badInput(fmt.Errorf("--out %s: %w; name a folder that can be written", d.out, err))
	}
	return nil
}

// tryMakingFolder makes dir and its parents, and takes away again those that were not there.
func tryMakingFolder(dir string) error {
	var missing []string
	for folder := filepath.Clean(dir); folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Lstat(folder); errors.Is(err, fs.ErrNotExist) {
			missing = append(missing, folder)
		}
	}
	err := os.MkdirAll(dir, 0o777)
	for _, folder := range missing {
		_ = os.Remove(folder) // an empty folder that stays does no harm
	}
	return err
}

func (d *demo) path(name string) string { return filepath.Join(d.out, name) }

func (d *demo) disclosure() string {
	return fmt.Sprintf("The server is simulated, with time compressed up to %g times; all times shown are simulated.\n"+
		"It shares the predictor's engine, so this shows the steps, not the accuracy.", d.speed)
}

func (d *demo) say(format string, args ...any) {
	d.line.Done()
	fmt.Fprintf(d.stdout, format+"\n", args...)
}
