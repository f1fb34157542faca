package mq_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/require"
)

// These know as much of Markdown as the manual uses. A parser would be a dependency of every user's module.
var (
	fencedBlock  = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	inlineCode   = regexp.MustCompile("`[^`]*`")
	linkTarget   = regexp.MustCompile(`\]\(([^)\s]+)`)
	headingText  = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInAnchor  = regexp.MustCompile(`[^\pL\pN_ -]`)
	testName     = regexp.MustCompile(`\b((?:Test|Fuzz|Benchmark|Example)[A-Z]\w*)`)
	declaredFunc = regexp.MustCompile(`(?m)^func (\w+)\(`)
)

func TestManualHasNoLooseEnds(t *testing.T) {
	if _, err := os.Stat("e2e"); errors.Is(err, fs.ErrNotExist) {
		t.Skip("the manual links to other modules, which a copy in the module cache lacks")
	}
	flaws, err := manualFlaws(os.DirFS("."))
	require.NoError(t, err)
	require.Empty(t, flaws)
}

func TestManualCheckFindsEachKindOfFlaw(t *testing.T) {
	file := func(lines ...string) *fstest.MapFile {
		return &fstest.MapFile{Data: []byte(strings.Join(lines, "\n"))}
	}
	flaws, err := manualFlaws(fstest.MapFS{
		"README.md": file(
			"| [Not the manual's table](docs/orphan.md) |",
			"## Manual",
			"| [A](docs/a.md) |",
			"| [B](docs/b.md) |",
		),
		"docs/a.md": file(
			"# A node's `Set-up`",
			"[ok](#a-nodes-set-up) [ok](b.md) [ok](../docs) [ok](https://example.com/x) `f[T](x)` `TestReal`",
			"[bad](gone.md) [bad](#gone) [bad](../README.md#gone) [bad](#comment) `TestGone`",
			"```go", "# comment", "func TestShown(t *testing.T) { f[T](x) }", "```",
			"```sh", "go test -run TestGoneToo", "```",
		),
		"docs/b.md":             file("# B"),
		"docs/orphan.md":        file("# Orphan"),
		"pkg/real_test.go":      file("func TestReal(t *testing.T) {} // unlike TestGone"),
		"node_modules/other.md": file("[not ours](gone.md)"),
	})
	require.NoError(t, err)
	require.Equal(t, []string{
		"docs/a.md links to gone.md, which is no file",
		"docs/a.md links to #gone, which is no heading",
		"docs/a.md links to ../README.md#gone, which is no heading",
		"docs/a.md links to #comment, which is no heading",
		"docs/a.md cites TestGone, which is no test",
		"docs/a.md cites TestGoneToo, which is no test",
		"docs/orphan.md is not in the README's table",
	}, flaws)
}

func TestManualFirstProgramRuns(t *testing.T) {
	readme, err := readText(os.DirFS("."), "README.md")
	require.NoError(t, err)
	blocks := fencedBlock.FindAllStringSubmatch(readme, -1)
	first := slices.IndexFunc(blocks, func(block []string) bool { return block[1] == "go" })
	require.NotEqual(t, -1, first, "the README has no Go block")

	// A file that is named on the command line gets its imports from the current module, so nothing is fetched.
	dir := t.TempDir()
	source, binary := filepath.Join(dir, "main.go"), filepath.Join(dir, "shop.exe")
	require.NoError(t, os.WriteFile(source, []byte(blocks[first][2]), 0o600))
	out, err := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w", "-o", binary, source).CombinedOutput()
	require.NoError(t, err, "%s", out)

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	shop := exec.CommandContext(ctx, binary)
	shop.Dir, shop.Stderr = dir, t.Output()
	out, err = shop.Output()
	require.NoError(t, err)
	require.Equal(t, "order-42 was paid\n", string(out))
}

// manualFlaws lists a tree's broken relative links, the tests that its pages cite in vain, and the pages under docs
// that the README's table lacks.
func manualFlaws(tree fs.FS) (flaws []string, err error) {
	pages, tests, err := readManual(tree)
	if err != nil {
		return nil, err
	}
	report := func(format string, args ...any) { flaws = append(flaws, fmt.Sprintf(format, args...)) }
	_, table, _ := strings.Cut(pages["README.md"], "\n## Manual\n")
	for _, name := range slices.Sorted(maps.Keys(pages)) {
		page := pages[name]
		for _, link := range captures(linkTarget, inlineCode.ReplaceAllString(withoutBlocks(page), "")) {
			if strings.Contains(link, ":") {
				continue
			}
			file, anchor, _ := strings.Cut(link, "#")
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			if _, err := fs.Stat(tree, target); err != nil {
				report("%s links to %s, which is no file", name, link)
			} else if anchor != "" && !slices.Contains(anchors(pages[target]), anchor) {
				report("%s links to %s, which is no heading", name, link)
			}
		}
		shown := captures(declaredFunc, page)
		for _, test := range captures(testName, page) {
			if !slices.Contains(tests, test) && !slices.Contains(shown, test) {
				report("%s cites %s, which is no test", name, test)
			}
		}
		if strings.HasPrefix(name, "docs/") && !strings.Contains(table, "]("+name+") |") {
			report("%s is not in the README's table", name)
		}
	}
	return flaws, nil
}

// readManual returns a tree's Markdown pages by path, and the functions of its test files, in whatever module.
func readManual(tree fs.FS) (pages map[string]string, tests []string, err error) {
	pages = map[string]string{}
	err = fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		isPage, isTest := strings.HasSuffix(name, ".md"), strings.HasSuffix(name, "_test.go")
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules"):
			return fs.SkipDir
		case isPage:
			pages[name], err = readText(tree, name)
		case isTest:
			var source string
			source, err = readText(tree, name)
			tests = append(tests, captures(declaredFunc, source)...)
		}
		return err
	})
	return pages, tests, err
}

// readText undoes the line ends of a checkout on Windows.
func readText(tree fs.FS, name string) (string, error) {
	data, err := fs.ReadFile(tree, name)
	return strings.ReplaceAll(string(data), "\r\n", "\n"), err
}

// anchors names a page's headings as GitHub does.
func anchors(page string) []string {
	names := captures(headingText, withoutBlocks(page))
	for i, heading := range names {
		names[i] = strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	}
	return names
}

func withoutBlocks(page string) string { return fencedBlock.ReplaceAllString(page, "") }

// captures returns the first group of each match.
func captures(re *regexp.Regexp, text string) (found []string) {
	for _, match := range re.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}
