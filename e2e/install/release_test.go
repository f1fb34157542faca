package install

import (
	"bytes"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

const (
	checkout   = "../.."
	modulePath = "github.com/pocketmq/mq"
	version    = "v0.99.0"
)

// shell runs commands in a directory, with variables beside the test's own.
type shell struct {
	dir string
	env []string
}

func (s shell) command(t *testing.T, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir = s.dir
	cmd.Env = append(cmd.Environ(), s.env...)
	return cmd
}

// run returns the output of a command that has to succeed.
func (s shell) run(t *testing.T, name string, args ...string) string {
	t.Helper()
	cmd := s.command(t, name, args...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s\n%s", cmd, &stderr)
	return strings.TrimSpace(string(out))
}

func write(t *testing.T, path string, data []byte) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, data, 0o600))
}

func fileURL(dir string) string {
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(dir), "/")}).String()
}

// withoutGitConfig keeps the machine's hooks, signing and URL rules out of a test.
var withoutGitConfig = []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}

// snapshot copies the files of the working tree that git does not ignore, committed or not.
func snapshot(t *testing.T) (dir string) {
	dir = t.TempDir()
	names := shell{dir: checkout}.run(t, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	for name := range strings.SplitSeq(strings.TrimSuffix(names, "\x00"), "\x00") {
		data, err := os.ReadFile(filepath.Join(checkout, name))
		if !errors.Is(err, fs.ErrNotExist) { // deleted since the last commit
			require.NoError(t, err)
			write(t, filepath.Join(dir, name), data)
		}
	}
	return dir
}

// moduleZip packs a tree by the go command's rules, which leave nested modules out.
func moduleZip(t *testing.T, tree string) []byte {
	var packed bytes.Buffer
	require.NoError(t, zip.CreateFromDir(&packed, module.Version{Path: modulePath, Version: version}, tree))
	return packed.Bytes()
}

// publishZip lays a tree out as a module proxy, and returns the variables that make the go command use it.
func publishZip(t *testing.T, tree, upstream string) []string {
	proxy := t.TempDir()
	goMod, err := os.ReadFile(filepath.Join(tree, "go.mod"))
	require.NoError(t, err)
	for name, data := range map[string][]byte{
		"list":            []byte(version + "\n"),
		version + ".info": []byte(`{"Version": "` + version + `"}`),
		version + ".mod":  goMod,
		version + ".zip":  moduleZip(t, tree),
	} {
		write(t, filepath.Join(proxy, modulePath, "@v", name), data)
	}
	return []string{"GOPROXY=" + fileURL(proxy) + "," + upstream, "GONOPROXY=none"}
}

// publishGit makes a tree a tagged repository, and returns the variables that make the go command use it.
func publishGit(t *testing.T, tree, upstream string) []string {
	repository := shell{tree, withoutGitConfig}
	repository.run(t, "git", "init")
	repository.run(t, "git", "add", ".")
	repository.run(t, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Release")
	repository.run(t, "git", "tag", version)
	return append([]string{
		"GOPROXY=" + upstream, "GONOPROXY=" + modulePath, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url." + fileURL(tree) + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + modulePath,
	}, withoutGitConfig...)
}
