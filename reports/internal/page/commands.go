package page

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/plan"
	"github.com/spillway-llm/spillway/reports/internal/metric"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

// commandBlock is text to paste.
type commandBlock struct {
	Title string
	Lines []string
}

func command(title string, words ...string) commandBlock {
	return commandBlock{title, []string{units.ShellWords(words)}}
}

func overridesBlock(sets []string) commandBlock {
	return commandBlock{"To predict or plan it, add to spillway's command", []string{metric.SetArguments(sets)}}
}

// flagBlocks says what to add, change and remove, and leaves out what is so already.
func flagBlocks(f plan.Flags) (blocks []commandBlock) {
	remove := func(where string, names []string) {
		if len(names) > 0 {
			blocks = append(blocks, command("Remove from "+where, names...))
		}
	}
	switch {
	case len(f.Nginx) == 0:
		blocks = edits("the router's command line", flagsOf(f.Router), flagsOf(f.InUse.Router))
	case len(f.InUse.Nginx) > 0:
		blocks = append(blocks, commandBlock{"In nginx, in place of the present limit", f.Nginx})
	default:
		blocks = append(blocks, commandBlock{"Add to nginx, in front of the server", f.Nginx})
	}
	if len(f.Nginx) > 0 && len(f.Router) > 0 {
		title := strings.TrimSpace("Or, in place of nginx, start the router "+f.RouterName) + " with"
		blocks = append(blocks, command(title, f.Router...))
	}
	blocks = slices.Concat(blocks,
		edits("the server's command line", flagsOf(f.Server), flagsOf(f.InUse.Server)),
		edits("the server's environment", variablesOf(f.Env), variablesOf(f.InUse.Env)),
		edits("the decode servers' command line", flagsOf(f.Decode), flagsOf(f.InUse.Decode)))
	remove("the server's command line", f.Remove)
	remove("the server's environment", f.RemoveEnv)
	remove("the router's command line", f.RemoveRouter)
	return blocks
}

// option is a flag or a variable, and the words that set it.
type option struct {
	name, value string
	words       []string
}

func flagsOf(args []string) (options []option) {
	for _, arg := range args {
		if strings.HasPrefix(arg, "--") || options == nil {
			options = append(options, option{name: arg})
		}
		o := &options[len(options)-1]
		o.words = append(o.words, arg)
		o.value = strings.Join(o.words[1:], " ")
	}
	return options
}

func variablesOf(env []string) (options []option) {
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		options = append(options, option{name, value, []string{variable}})
	}
	return options
}

func edits(where string, wanted, inUse []option) (blocks []commandBlock) {
	var added, changed, changes []string
	for _, o := range wanted {
		switch i := slices.IndexFunc(inUse, func(old option) bool { return old.name == o.name }); {
		case i < 0:
			added = append(added, o.words...)
		case inUse[i].value != o.value:
			changed = append(changed, o.words...)
			changes = append(changes, fmt.Sprintf("%s from %s to %s", o.name, inUse[i].value, o.value))
		}
	}
	if len(changed) > 0 {
		blocks = append(blocks, command("In "+where+", change "+text.List(changes), changed...))
	}
	if len(added) > 0 {
		blocks = append(blocks, command("Add to "+where, added...))
	}
	return blocks
}

// apply says how to make a change.
func (a *answer) apply(f plan.Flags) {
	a.say(f.Clients...)
	a.Commands = append(a.Commands, flagBlocks(f)...)
}
