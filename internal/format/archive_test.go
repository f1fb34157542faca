package format

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/engine"
)

var write = flag.Bool("write", false, "write the fixtures of the current format version, unless it has some")

// A fixture is the files of a directory, by the name of its archive.
type fixtures map[string]fs.FS

func versionDir(version int) string { return filepath.Join("testdata", fmt.Sprintf("v%d", version)) }

// TestWrite is the generator.
func TestWrite(t *testing.T) {
	if !*write {
		t.Skip("needs -write")
	}
	all := fixtures{"broker": writeBroker(t), "guard": writeGuard(t)}
	all["node"], all["joined"] = writeNodes(t)
	all["keys"], all["clock"], all["cluster"] = writeKeys(t), writeClock(t), writeCluster(t)
	require.NoError(t, all.save(versionDir(engine.FormatVersion)))
}

func (all fixtures) save(dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return fmt.Errorf("a version's fixtures are written only once: %w", err)
	}
	for name, files := range all {
		var archive bytes.Buffer
		w := zip.NewWriter(&archive)
		if err := errors.Join(w.AddFS(files), w.Close()); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name+".zip"), archive.Bytes(), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func TestAVersionIsWrittenOnlyOnce(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "v1")
	require.NoError(t, fixtures{"broker": fstest.MapFS{}}.save(dir))
	require.ErrorIs(t, fixtures{"broker": fstest.MapFS{}}.save(dir), fs.ErrExist)
}

// load also looks among the fixtures that a version's release has been made to write afterwards.
func load(t *testing.T, version int, name string) fs.FS {
	archive, err := zip.OpenReader(filepath.Join(versionDir(version), name+".zip"))
	if errors.Is(err, fs.ErrNotExist) {
		archive, err = zip.OpenReader(filepath.Join(versionDir(version)+"-added", name+".zip"))
	}
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, archive.Close()) })
	return archive
}

// eachVersion checks a fixture of every version, and one that this release has just written.
func eachVersion(t *testing.T, name string, fresh fs.FS, check func(*testing.T, fs.FS)) {
	eachVersionFrom(t, 1, name, fresh, check)
}

func eachVersionFrom(t *testing.T, first int, name string, fresh fs.FS, check func(*testing.T, fs.FS)) {
	for version := first; version <= engine.FormatVersion; version++ {
		t.Run(fmt.Sprintf("%s/v%d", name, version), func(t *testing.T) { check(t, load(t, version, name)) })
	}
	t.Run(name+"/fresh", func(t *testing.T) { check(t, fresh) })
}

// eachOlderVersion runs a test for each version that opening upgrades.
func eachOlderVersion(t *testing.T, test func(t *testing.T, version int)) {
	for version := 1; version < engine.FormatVersion; version++ {
		t.Run(fmt.Sprintf("v%d", version), func(t *testing.T) { test(t, version) })
	}
}

// unpack copies files to a new directory.
func unpack(t *testing.T, files fs.FS) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, files))
	return dir
}

// capture reads a directory. Of a store that is open and idle, that is what the death of its process would leave.
func capture(t *testing.T, dir string) fstest.MapFS {
	files, disk := fstest.MapFS{}, os.DirFS(dir)
	require.NoError(t, fs.WalkDir(disk, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || entry.Name() == "LOCK" { // which Windows does not let anyone read
			return err
		}
		files[path] = &fstest.MapFile{Mode: 0o644}
		files[path].Data, err = fs.ReadFile(disk, path)
		return err
	}))
	return files
}
