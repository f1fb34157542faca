// Package cli is the pocketmq command. A command works alike on a broker's directory and on a running broker.
//
// Scripts depend on its exit codes and on its JSON. Results go to standard output, and notes, progress and questions to
// standard error. All text passes through package show. A command that only looks stores nothing, one that destroys
// something asks first, and only serve creates a broker.
package cli

import (
	"context"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/pocketmq/mq/internal/operator/show"
)

// Process is what a command sees of the world.
type Process struct {
	Args           []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Getenv         func(name string) string
	// Which of the three streams are terminals.
	StdinIsTerminal, StdoutIsTerminal, StderrIsTerminal bool
}

// Main runs the command of this process, and returns its exit code. A first SIGINT or SIGTERM stops it
// gracefully, and a second one at once.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	signal.Ignore(syscall.SIGPIPE) // a reader that goes away must leave time to return leases and close the broker
	isTerminal := func(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
	return Run(ctx, Process{
		Args: os.Args[1:], Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Getenv: os.Getenv,
		StdinIsTerminal: isTerminal(os.Stdin), StdoutIsTerminal: isTerminal(os.Stdout), StderrIsTerminal: isTerminal(os.Stderr),
	})
}

// Run runs one command until it is done or ctx ends, and returns its exit code.
func Run(ctx context.Context, p Process) int {
	a := &app{Process: p}
	root := a.rootCommand()
	root.SetArgs(append([]string{}, p.Args...)) // cobra takes nil for os.Args
	root.SetOut(p.Stdout)
	root.SetErr(p.Stderr)
	addCompletion(root)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	if !a.started {
		err = fail(exitInvalid, "%w; see '%s --help'", err, cmd.CommandPath())
	}
	if exitCode(err) != exitBrokenPipe {
		_ = show.Line(p.Stderr, "pocketmq: %s", describe(err))
	}
	return exitCode(err)
}

// app is one run of the command.
type app struct {
	Process
	target    target
	json, yes bool
	started   bool // the command line has been understood
	stale     bool // the results come from a replica's own copy
	// missingShards are those that the figures in the results lack.
	missingShards []int
}

func (a *app) rootCommand() *cobra.Command {
	root := parent("pocketmq", "Serve, inspect and repair a PocketMQ broker")
	root.Long = root.Short + `.

Each command works on a broker's directory (--dir) or on a running broker (--addr).`
	root.SilenceErrors, root.SilenceUsage = true, true
	root.Version = buildInfo().Version
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := checkFlags(cmd)
		a.started = err == nil
		return err
	}
	a.target.addFlags(root)
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print one JSON object a line")
	root.PersistentFlags().BoolVarP(&a.yes, "yes", "y", false, "do not ask before anything destructive")

	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	section("Run and configure", a.serveCommand(), a.topicsCommand(), a.groupsCommand(), a.schedulesCommand(), a.clusterCommand())
	section("Send and receive", a.sendCommand(), a.consumeCommand(), a.awaitCommand(), a.cancelCommand(), a.exportCommand())
	section("Look", a.statsCommand(), a.tailCommand(), a.findCommand(), a.traceCommand())
	section("Repair and protect", a.resetCommand(), a.deadCommand(), a.txCommand(), a.backupCommand(), a.verifyCommand(), a.salvageCommand())
	root.AddCommand(a.versionCommand())
	widenSwitches(root)
	return root
}

// addCompletion adds cobra's command, which by itself would answer an unknown shell with help and success.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	if cmd, _, err := root.Find([]string{"completion"}); err == nil {
		cmd.Args, cmd.RunE = root.Args, root.RunE
	}
}

type build struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func buildInfo() build {
	b := build{Version: "(devel)", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		b.Version = info.Main.Version
	}
	return b
}

func (a *app) versionCommand() *cobra.Command {
	return leaf("version", "Print this program's version", func(context.Context, []string) error {
		b := buildInfo()
		return a.report(b, "pocketmq %s, %s, %s", b.Version, b.Go, b.Platform)
	})
}
