package mq_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// In these tables, the module's packages go by their directories and its root by "mq". A pattern that ends in
// "/..." takes in the packages below it.

// layers gives each package a place. It may import those of its own layer and of the layers below.
var layers = [][]string{
	// Test support is on top, so that no product code imports it.
	{"internal/testing/fixtures", "internal/testing/suite", "internal/testing/simulation/...", "internal/testing/simdisk", "internal/testing/memnet"},
	{"cmd/pocketmq", "examples/...", "docs/guides"},
	{"internal/cli/...", "internal/cli/demo"},
	{"mqtest", "gateway/gatewaytest", "storage/storagetest"},
	{"admin", "metrics"},
	{"gateway", "internal/rocketmq/..."},
	{"cluster", "internal/cluster/node"},
	{"internal/cluster/replica"},
	{"remote", "internal/operator/..."},
	{"internal/rpc/...", "internal/rpc/guard", "internal/rpc/conns"},
	{"mq"},
	{"dedup", "dedup/sqldedup"},
	{"internal/backend/bridge", "internal/engine/relay", "internal/rocketmq/strict", "internal/snapshot"},
	{"internal/engine"},
	{"internal/backend/quota"},
	{"internal/backend"},
	{"internal/engine/delivery"},
	{"internal/engine/topiclog", "internal/engine/timers", "internal/engine/txn", "internal/engine/marks"},
	{"internal/engine/journal", "internal/engine/audit", "internal/dispatch/scope", "internal/engine/outage"},
	{"internal/format/record", "internal/format/trace", "internal/engine/filter", "internal/format/keys", "internal/format/codec", "internal/clock", "internal/clock/pace", "internal/errs", "internal/clock/lograte"},
	{"storage/pebblestore", "storage/memstore"},
	{"internal/pebbledb"},
	{"storage"},
}

// importers says who may import a library. One that is not here is for nobody, unless it is a standard one.
var importers = map[string][]string{
	"connectrpc.com/connect":                  {"internal/rpc/...", "internal/cluster/node", "internal/rocketmq/grpc"},
	"github.com/bits-and-blooms/bloom/v3":     {"internal/engine/marks"},
	"github.com/cockroachdb/pebble/v2/...":    {"internal/pebbledb", "storage/pebblestore", "internal/testing/simdisk"},
	"github.com/cockroachdb/tokenbucket":      {"internal/clock/pace"},
	"github.com/dgryski/go-sip13":             {"internal/engine"},
	"github.com/dustin/go-humanize":           {"internal/cli", "internal/operator/show"},
	"github.com/google/btree":                 {"internal/engine", "internal/engine/topiclog", "internal/engine/txn", "internal/engine/journal", "storage/memstore"},
	"github.com/hashicorp/go-hclog":           {"cluster", "internal/cluster/replica"},
	"github.com/hashicorp/raft":               {"cluster", "internal/cluster/replica"},
	"github.com/mackerelio/go-osstat/uptime":  {"internal/clock"},
	"github.com/prometheus/client_golang/...": {"metrics", "internal/cli/server"},
	"github.com/schollz/progressbar/v3":       {"internal/cli"},
	"github.com/spf13/...":                    {"internal/cli"},
	"go.opentelemetry.io/otel/...":            {"metrics"},
	"golang.org/x/sys/unix":                   {"internal/cli", "internal/pebbledb"},
	"golang.org/x/term":                       {"internal/cli"},
	"google.golang.org/protobuf/...":          {"internal/rpc/...", "internal/rocketmq/grpc/..."},
	"testing/...":                             {"mqtest", "gateway/gatewaytest", "storage/storagetest"},
}

var coreLibraries = []string{"github.com/cockroachdb/pebble/v2/...", "github.com/dgryski/go-sip13", "github.com/bits-and-blooms/bloom/v3", "github.com/google/btree", "github.com/mackerelio/go-osstat/uptime"}

// links says which libraries a program links if it imports only one package, beside what those need themselves.
var links = map[string][]string{
	"mq":               coreLibraries,
	"mqtest":           slices.Concat(coreLibraries, []string{"testing"}),
	"dedup":            coreLibraries,
	"admin":            slices.Concat(coreLibraries, []string{"github.com/dustin/go-humanize"}),
	"remote":           slices.Concat(coreLibraries, []string{"connectrpc.com/connect", "google.golang.org/protobuf/..."}),
	"dedup/sqldedup":   {"github.com/mackerelio/go-osstat/uptime"},
	"storage":          nil,
	"storage/memstore": {"github.com/google/btree"},
}

func TestImportRules(t *testing.T) {
	graph := loadImports(t)
	require.Empty(t, graph.breaches())

	for breach, added := range map[string][2]string{
		"internal/new has no layer":                               {"internal/new", "storage"},
		"internal/engine imports mq, which is above it":           {"internal/engine", "mq"},
		"cmd/pocketmq imports internal/testing/simdisk, which is": {"cmd/pocketmq", "internal/testing/simdisk"},
		"internal/cli imports mqtest, which is for tests":         {"internal/cli", "mqtest"},
		"admin may not import testing":                            {"admin", "testing"},
		"gateway may not import github.com/hashicorp/raft":        {"gateway", "github.com/hashicorp/raft"},
		"cluster may not import example.com/new":                  {"cluster", "example.com/new"},
		"mq links go.opentelemetry.io/otel":                       {"internal/engine/journal", "go.opentelemetry.io/otel"},
		"dedup/sqldedup links github.com/cockroachdb/pebble/":     {"dedup/sqldedup", "storage/pebblestore"},
	} {
		changed := importGraph{maps.Clone(graph.imports), maps.Clone(graph.own)}
		changed.own[added[0]] = true
		changed.imports[added[0]] = slices.Concat(graph.imports[added[0]], added[1:])
		require.Contains(t, strings.Join(changed.breaches(), "\n"), breach)
	}
}

// "go install" refuses a module that has one.
func TestTheModuleReplacesNothing(t *testing.T) {
	mod, err := os.ReadFile("go.mod")
	require.NoError(t, err)
	require.NotRegexp(t, `(?m)^\s*(replace|exclude)\b`, string(mod))
}

// importGraph has the imports of the module's own packages and of all that they need, without those of tests.
type importGraph struct {
	imports map[string][]string
	own     map[string]bool
}

func loadImports(t *testing.T) importGraph {
	// The cache of test results does not see what "go list" reads, but it does see this.
	require.NoError(t, filepath.WalkDir(".", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		return err
	}))
	list := exec.CommandContext(t.Context(), "go", "list", "-e", "-deps", "-json=ImportPath,Imports,DepOnly", "./...")
	list.Stderr = t.Output()
	out, err := list.Output()
	require.NoError(t, err)

	short := strings.NewReplacer("github.com/pocketmq/mq/", "", "github.com/pocketmq/", "").Replace
	graph := importGraph{map[string][]string{}, map[string]bool{}}
	for packages := json.NewDecoder(bytes.NewReader(out)); packages.More(); {
		var p struct {
			ImportPath string
			Imports    []string
			DepOnly    bool
		}
		require.NoError(t, packages.Decode(&p))
		name := short(p.ImportPath)
		if !p.DepOnly {
			graph.own[name] = true
		}
		for _, imported := range p.Imports {
			graph.imports[name] = append(graph.imports[name], short(imported))
		}
	}
	return graph
}

func (g importGraph) breaches() (found []string) {
	report := func(format string, args ...any) { found = append(found, fmt.Sprintf(format, args...)) }
	own := slices.Sorted(maps.Keys(g.own))
	for _, pattern := range slices.Concat(slices.Concat(layers...), slices.Collect(maps.Keys(links))) {
		if !slices.ContainsFunc(own, func(p string) bool { return matchesPackage(p, pattern) }) {
			report("%s is in a table, but is no package", pattern)
		}
	}
	for _, p := range own {
		if layerOf(p) < 0 {
			report("%s has no layer", p)
		}
		for _, imported := range g.imports[p] {
			switch {
			case !g.own[imported]:
				if isLibrary(imported) && !mayImport(p, imported) {
					report("%s may not import %s", p, imported)
				}
			case layerOf(imported) >= 0 && layerOf(imported) < layerOf(p):
				report("%s imports %s, which is above it", p, imported)
			case mayImport(imported, "testing") && !mayImport(p, "testing") && layerOf(p) > 0:
				report("%s imports %s, which is for tests", p, imported)
			}
		}
	}
	for p, libraries := range links {
		linked := g.closure(p)
		needed := g.closure(slices.DeleteFunc(slices.Clone(linked), func(l string) bool { return !matchesPackage(l, libraries...) })...)
		for _, l := range linked {
			if isLibrary(l) && !slices.Contains(needed, l) {
				report("%s links %s", p, l)
			}
		}
	}
	return found
}

// closure returns packages with all that they import, directly or not.
func (g importGraph) closure(packages ...string) []string {
	for i := 0; i < len(packages); i++ {
		for _, imported := range g.imports[packages[i]] {
			if !slices.Contains(packages, imported) {
				packages = append(packages, imported)
			}
		}
	}
	return packages
}

func layerOf(p string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return matchesPackage(p, layer...) })
}

// isLibrary reports whether p is of another module, or is the standard library's testing.
func isLibrary(p string) bool {
	first, _, _ := strings.Cut(p, "/")
	return strings.Contains(first, ".") || first == "testing"
}

func mayImport(p, library string) bool {
	for pattern, allowed := range importers {
		if matchesPackage(library, pattern) && matchesPackage(p, allowed...) {
			return true
		}
	}
	return false
}

func matchesPackage(p string, patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		parent, below := strings.CutSuffix(pattern, "/...")
		return p == parent || below && strings.HasPrefix(p, parent+"/")
	})
}
