package main

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pocketmq/mq/internal/cli"
)

func commandFeatures() ([]string, error) {
	return walkCommands([]string{"pocketmq"}, func(args []string) (string, error) {
		var out strings.Builder
		p := cli.Process{Args: args, Stdout: &out, Stderr: &out, Getenv: func(string) string { return "" }}
		if code := cli.Run(context.Background(), p); code != 0 {
			return "", fmt.Errorf("pocketmq %s exits with %d: %s", strings.Join(args, " "), code, &out)
		}
		return out.String(), nil
	})
}

// flagLine matches a flag's shorthand, its name, and the word for its value.
var flagLine = regexp.MustCompile(`^  (?:(-\w),|   ) (--\S+)( \S+)?`)

// walkCommands lists a command and those below it from their help, so it lists what users are shown.
// A flag is listed under the command that declares it.
func walkCommands(path []string, run func(args []string) (string, error)) ([]string, error) {
	name := strings.Join(path, " ")
	help, err := run(slices.Concat(path[1:], []string{"--help"}))
	if err != nil {
		return nil, err
	}
	_, help, found := strings.Cut(help, "Usage:\n  "+name)
	if !found {
		return nil, fmt.Errorf("the help of %q has no usage line", name)
	}
	usage, help, _ := strings.Cut(help, "\n")
	features, section := argumentFeatures(name, usage), "Usage:"
	for line := range strings.Lines(help) {
		words := strings.Fields(strings.ReplaceAll(line, ",", " "))
		if len(words) == 0 {
			continue
		} else if !strings.HasPrefix(line, " ") {
			section = strings.TrimSpace(line)
			continue
		}
		switch section {
		case "Usage:", "Examples:", "Global Flags:":
		case "Aliases:":
			for _, alias := range words[1:] {
				features = append(features, name+", alias "+alias)
			}
		case "Flags:":
			features = append(features, flagFeatures(name, line)...)
		default:
			below, err := walkCommands(slices.Concat(path, words[:1]), run)
			if err != nil {
				return nil, err
			}
			features = append(features, below...)
		}
	}
	return features, nil
}

// argumentFeatures puts the required arguments on the command's own line, since one more would break scripts.
func argumentFeatures(command, usage string) []string {
	features := []string{command}
	for i, argument := range strings.Fields(strings.TrimSuffix(usage, "[flags]")) {
		if strings.HasPrefix(argument, "[") {
			features = append(features, fmt.Sprintf("%s, argument %d %s", command, i+1, argument))
		} else {
			features[0] += " " + argument
		}
	}
	return features
}

func flagFeatures(command, line string) (features []string) {
	match := flagLine.FindStringSubmatch(line)
	if match == nil || match[2] == "--help" {
		return nil
	}
	short, flag := match[1], match[2]
	if short != "" {
		features = append(features, fmt.Sprintf("%s, flag %s as %s", command, flag, short))
	}
	if match[3] != "" {
		flag += " VALUE"
	}
	return append(features, command+", flag "+flag)
}
