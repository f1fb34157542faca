package mq_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The rules for direct imports are depguard's, in .golangci.yml. This test follows imports to their end.
func TestProgramsLinkOnlyTheLibrariesThatTheyNeed(t *testing.T) {
	const (
		module = "github.com/pocketmq/mq"
		btree  = "github.com/google/btree"
		cron   = "github.com/robfig/cron/v3"
		uptime = "github.com/mackerelio/go-osstat/uptime"
	)
	core := []string{"github.com/cockroachdb/pebble/v2", "github.com/dgryski/go-sip13", "github.com/bits-and-blooms/bloom/v3", cron, btree, uptime}
	deps := listDependencies(t)
	for dir, libraries := range map[string][]string{
		"":                  core,
		"/mqtest":           core,
		"/dedup":            core,
		"/jobs":             core,
		"/sqltx":            core,
		"/admin":            slices.Concat(core, []string{"github.com/dustin/go-humanize"}),
		"/remote":           slices.Concat(core, []string{"connectrpc.com/connect", "google.golang.org/protobuf"}),
		"/dedup/sqldedup":   {uptime},
		"/dedup/redisdedup": {uptime, "github.com/redis/go-redis/v9"},
		"/storage":          nil,
		"/storage/memstore": {btree},
	} {
		require.Contains(t, deps, module+dir)
		var allowed []string // the libraries' packages, and all that those need
		for _, p := range deps[module+dir] {
			if slices.ContainsFunc(libraries, func(library string) bool { return strings.HasPrefix(p, library) }) {
				allowed = slices.Concat(allowed, []string{p}, deps[p])
			}
		}
		for _, p := range deps[module+dir] {
			host, _, _ := strings.Cut(p, "/")
			if strings.Contains(host, ".") && !strings.HasPrefix(p, module) {
				assert.True(t, slices.Contains(allowed, p), "%s links %s", module+dir, p)
			}
		}
	}
}

// listDependencies returns all that each package imports, directly or not.
func listDependencies(t *testing.T) map[string][]string {
	// The cache of test results does not see what "go list" reads, but it does see this walk.
	require.NoError(t, filepath.WalkDir(".", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		return err
	}))
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...")
	list.Stderr = t.Output()
	out, err := list.Output()
	require.NoError(t, err)
	deps := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		packages := strings.Fields(line)
		deps[packages[0]] = packages[1:]
	}
	return deps
}

// "go install" refuses a module that has one.
func TestTheModuleReplacesNothing(t *testing.T) {
	mod, err := os.ReadFile("go.mod")
	require.NoError(t, err)
	require.NotRegexp(t, `(?m)^\s*(replace|exclude)\b`, string(mod))
}
