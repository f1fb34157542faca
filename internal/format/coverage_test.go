package format

import (
	"bytes"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/internal/keys"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/pebblestore"
)

// These tests check that the newest fixtures hold what they are meant to.

// contents returns the keys and values of a directory's store.
func contents(t *testing.T, files fs.FS) map[string]string {
	store, err := pebblestore.Open(unpack(t, files), nil)
	require.NoError(t, err)
	all := map[string]string{}
	require.NoError(t, store.Scan(storage.Range{}, func(key, value []byte) bool {
		all[string(key)] = string(value)
		return true
	}))
	require.NoError(t, store.Close())
	return all
}

func versionOf(t *testing.T, files fs.FS) int {
	version, err := strconv.Atoi(contents(t, files)[string(keys.Format)])
	require.NoError(t, err)
	return version
}

// definedKinds reads the source of package keys, so that it misses none that is added. It returns the name of each
// Key and Table by its literal.
func definedKinds(t *testing.T) map[string]string {
	file, err := parser.ParseFile(token.NewFileSet(), "../keys/keys.go", nil, 0)
	require.NoError(t, err)
	names := map[string]string{}
	for node := range ast.Preorder(file) {
		spec, ok := node.(*ast.ValueSpec)
		if !ok {
			continue
		}
		kind, value := "table ", spec.Values[0]
		if call, ok := value.(*ast.CallExpr); ok {
			kind, value = "key ", call.Args[0]
		}
		text, err := strconv.Unquote(value.(*ast.BasicLit).Value)
		require.NoError(t, err)
		require.NotContains(t, names, kind+text, "two kinds share a prefix")
		names[kind+text] = spec.Names[0].Name
	}
	return names
}

func TestFixturesHaveEveryKindOfKey(t *testing.T) {
	found := map[string]bool{}
	// Only version 1 has written keys.Aside.
	for _, files := range []fs.FS{load(t, engine.FormatVersion, "broker"), load(t, engine.FormatVersion, "node"), load(t, 1, "broker")} {
		for key := range contents(t, files) {
			if _, table, _, ok := keys.Split([]byte(key)); ok {
				found["table "+string(rune(table))] = true
				continue
			}
			found["key "+key[:1]] = true
			if mark, ok := strings.CutPrefix(key, string(keys.Marks.ID(0))); ok {
				found["key "+mark[:1]] = true
			}
		}
	}
	defined := definedKinds(t)
	for kind, name := range defined {
		assert.True(t, found[kind], "no fixture has keys.%s", name)
	}
	assert.Len(t, defined, len(found))
}

// Some fields of a definition show in no call, so a change to their names would go unseen.
func TestDefinitionsAreWrittenAsInTheFixture(t *testing.T) {
	definitions := func(files fs.FS) (values []string) {
		for key, value := range contents(t, files) {
			if strings.Contains(string(keys.Topics)+string(keys.Groups)+string(keys.Subscriptions), key[:1]) {
				values = append(values, value)
			}
		}
		return values
	}
	require.ElementsMatch(t, definitions(load(t, engine.FormatVersion, "broker")), definitions(writeBroker(t)))
}

func TestFixturesUseEveryKindOfFile(t *testing.T) {
	for _, c := range []struct{ fixture, text, place string }{
		{"broker", "every field", "*.sst"},
		{"broker", largeBody, "*.blob"},
		{"broker", loggedBody, "*.log"},
		{"node", unappliedBody, "raft/log/*"},
		{"joined", "as a single broker", "raft/snapshots/*/state.bin"},
	} {
		files, holders := load(t, engine.FormatVersion, c.fixture), 0
		require.NoError(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || name == keptFile {
				return err
			}
			data, err := fs.ReadFile(files, name)
			if bytes.Contains(data, []byte(c.text)) {
				holders++
				placed, _ := path.Match(c.place, name) // the pattern is well formed
				assert.True(t, placed, "%.30q is in %s, and should be only in %s", c.text, name, c.place)
			}
			return err
		}))
		assert.Positive(t, holders, "%.30q is in no file of %s", c.text, c.fixture)
	}
}
