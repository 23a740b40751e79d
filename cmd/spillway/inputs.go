package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spillway-llm/spillway/internal/config"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/scenarios"
)

// inputs loads a scenario and a deployment, whose path may be empty, and gives
// each the --set overrides that name its keys. It reports the mistakes of both.
func (a *app) inputs(scenarioArg, deploymentPath string, sets []string) (*scenarios.Scenario, *model.Deployment, error) {
	if err := checkSets(sets); err != nil {
		return nil, nil, badInput(err)
	}
	forScenario, forDeployment := splitSets(sets)
	s, scenarioErr := scenarios.Load(scenarioArg, forScenario...)
	d, deploymentErr := model.LoadDeployment(deploymentPath, forDeployment...)
	if err := errors.Join(scenarioErr, deploymentErr); err != nil {
		return nil, nil, badInput(err)
	}
	return s, d, nil
}

// checkSets refuses an override whose key is in neither a scenario nor a deployment.
func checkSets(sets []string) error {
	for _, set := range sets {
		if !config.HasKey(new(scenarios.Scenario), set) && !config.HasKey(new(model.Deployment), set) {
			return config.UnknownKey(set, new(scenarios.Scenario), new(model.Deployment))
		}
	}
	return nil
}

// splitSets sorts KEY=VALUE overrides by the file that has the key. A key that
// neither has goes to the scenario.
func splitSets(sets []string) (forScenario, forDeployment []string) {
	for _, set := range sets {
		if config.HasKey(new(model.Deployment), set) {
			forDeployment = append(forDeployment, set)
		} else {
			forScenario = append(forScenario, set)
		}
	}
	return forScenario, forDeployment
}

func addSetFlag(cmd *cobra.Command, sets *[]string) {
	cmd.Flags().StringArrayVar(sets, "set", nil, "override a key by its dotted path, as `KEY=VALUE` (repeatable)")
}

// completeScenario completes a first argument with the built-in names, or else with files.
func completeScenario(_ *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var names []cobra.Completion
	for _, name := range scenarios.Builtins() {
		if len(args) == 0 && strings.HasPrefix(name, typed) {
			names = append(names, name)
		}
	}
	return names, cobra.ShellCompDirectiveDefault
}
