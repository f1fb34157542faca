package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/pocketmq/mq/bench/internal/report"
	"github.com/pocketmq/mq/bench/internal/system"
)

// describeSetting records what a reader needs to judge the figures, or to repeat them.
func describeSetting(opts options) report.Setting {
	s := report.Setting{
		Date:     time.Now().Format(time.DateOnly),
		Machine:  fmt.Sprintf("%s, %d cores, %s/%s", cpuModel(), runtime.GOMAXPROCS(0), runtime.GOOS, runtime.GOARCH),
		Method:   fmt.Sprintf("Interleaved rounds: %d, of %v a run, each in a fresh process; 256-byte bodies unless stated", opts.rounds, opts.duration),
		Versions: versions(opts.systems),
	}
	if inMemoryFS(opts.dir) {
		s.Warnings = append(s.Warnings, "the data was on tmpfs, where fsync does nothing; choose a disk with -dir")
	}
	if opts.cpuProfile != "" {
		s.Warnings = append(s.Warnings, "PocketMQ ran under the CPU profiler")
	}
	return s
}

func cpuModel() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	for line := range strings.Lines(string(info)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			return strings.TrimSpace(value)
		}
	}
	return "unknown CPU"
}

func versions(systems []system.System) []string {
	out := []string{runtime.Version()}
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return out
	}
	for _, dep := range build.Deps {
		if i := slices.IndexFunc(systems, func(s system.System) bool { return s.Module == dep.Path }); i >= 0 {
			out = append(out, systems[i].Name+" "+dep.Version)
		}
	}
	return out
}
