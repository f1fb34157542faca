package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
)

func TestCommandsAreReadFromTheirHelp(t *testing.T) {
	features, err := walkCommands([]string{"tool"}, func(args []string) (string, error) {
		run := func(*cobra.Command, []string) {}
		tool := &cobra.Command{Use: "tool", Run: run, CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true}}
		tool.PersistentFlags().BoolP("yes", "y", false, "do not ask")
		get := &cobra.Command{Use: "get KEY [FIELD...]", Aliases: []string{"g", "fetch"}, Example: "  tool get a\n\n  tool get b", Run: run}
		get.Flags().Int("limit", 1, "how many,\n--at most")
		get.Flags().Bool("a-long-switch", false, "the widest")
		tool.AddCommand(get, &cobra.Command{Use: "secret", Hidden: true, Run: run})
		var out strings.Builder
		tool.SetOut(&out)
		tool.SetArgs(args)
		err := tool.Execute()
		return out.String(), err
	})
	require.NoError(t, err)
	require.ElementsMatch(t, []string{
		"tool",
		"tool, flag --yes",
		"tool, flag --yes as -y",
		"tool get KEY",
		"tool get, argument 2 [FIELD...]",
		"tool get, alias g",
		"tool get, alias fetch",
		"tool get, flag --a-long-switch",
		"tool get, flag --limit VALUE",
		"tool help",
		"tool help, argument 1 [command]",
	}, features)
}

func TestHelpOfAnotherShapeIsAnError(t *testing.T) {
	_, err := walkCommands([]string{"tool"}, func([]string) (string, error) { return "usage: tool", nil })
	require.ErrorContains(t, err, "no usage line")
}
