package mq_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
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
	indentation  = regexp.MustCompile(`(?m)^[ \t]+`)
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
			"| [B](docs/b.md), [C](docs/guides/c.md), [index](docs/README.md) |",
		),
		"docs/README.md": file("[A](a.md) [C](guides/c.md) [orphan](orphan.md)"),
		"docs/guides/c.md": file(
			"```go", "if ok {", "\treturn", "}", "```",
			"```go", "run()", "```",
			"```go", "if ok {", "}", "```",
			"```go", "ok {", "```",
			"```go", "product()", "```",
		),
		"docs/guides/c_test.go": file("func f() {", "\tif ok {", "\t\treturn", "\t}", "}"),
		"examples/x/main.go":    file("func main() {", "\trun()", "}"),
		"pkg/product.go":        file("func f() {", "\tproduct()", "}"),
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
		"docs/b.md is not in the index",
		`docs/guides/c.md shows code that no test or example has: "if ok {\n}\n"`,
		`docs/guides/c.md shows code that no test or example has: "ok {\n"`,
		`docs/guides/c.md shows code that no test or example has: "product()\n"`,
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

// The guide on deploying warns of this page. If the test fails, Pebble no longer imports expvar and the warning can go.
func TestManualWarnsRightlyOfDebugVars(t *testing.T) {
	page := httptest.NewRecorder()
	http.DefaultServeMux.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/debug/vars", nil))
	require.Contains(t, page.Body.String(), `"cmdline"`)
}

// manual is a tree's Markdown pages, and what they may cite or show.
type manual struct {
	tree  fs.FS
	pages map[string]string // by path
	tests []string          // the functions of all test files, in whatever module
	code  []string          // the test files and example programs, without indentation
	flaws []string
}

// manualFlaws lists a tree's broken relative links, the tests that its pages cite in vain, the Go code in them that
// nothing compiles, and the pages under docs that the README's table or the index lacks.
func manualFlaws(tree fs.FS) ([]string, error) {
	m := &manual{tree: tree, pages: map[string]string{}}
	if err := fs.WalkDir(tree, ".", m.read); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(m.pages)) {
		m.checkLinks(name)
		m.checkCitedTests(name)
		m.checkCode(name)
		m.checkListed(name)
	}
	return m.flaws, nil
}

func (m *manual) read(name string, entry fs.DirEntry, err error) error {
	if err != nil {
		return err
	}
	if entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules") {
		return fs.SkipDir
	}
	isPage, isTest := strings.HasSuffix(name, ".md"), strings.HasSuffix(name, "_test.go")
	isExample := strings.HasPrefix(name, "examples/") && strings.HasSuffix(name, ".go")
	if !isPage && !isTest && !isExample {
		return nil
	}
	text, err := readText(m.tree, name)
	if isPage {
		m.pages[name] = text
	} else {
		m.code = append(m.code, wholeLines(text))
	}
	if isTest {
		m.tests = append(m.tests, captures(declaredFunc, text)...)
	}
	return err
}

func (m *manual) report(format string, args ...any) {
	m.flaws = append(m.flaws, fmt.Sprintf(format, args...))
}

func (m *manual) checkLinks(name string) {
	for _, link := range captures(linkTarget, inlineCode.ReplaceAllString(withoutBlocks(m.pages[name]), "")) {
		if strings.Contains(link, ":") {
			continue
		}
		file, anchor, _ := strings.Cut(link, "#")
		target := name
		if file != "" {
			target = path.Join(path.Dir(name), file)
		}
		if _, err := fs.Stat(m.tree, target); err != nil {
			m.report("%s links to %s, which is no file", name, link)
		} else if anchor != "" && !slices.Contains(anchors(m.pages[target]), anchor) {
			m.report("%s links to %s, which is no heading", name, link)
		}
	}
}

func (m *manual) checkCitedTests(name string) {
	shown := captures(declaredFunc, m.pages[name])
	for _, test := range captures(testName, m.pages[name]) {
		if !slices.Contains(m.tests, test) && !slices.Contains(shown, test) {
			m.report("%s cites %s, which is no test", name, test)
		}
	}
}

// checkCode requires each Go block of the README and of the folders in docs to be consecutive lines of a test file or an
// example program, so that the compiler checks it. Most of that code is in the tests beside the guides.
func (m *manual) checkCode(name string) {
	if name != "README.md" && path.Dir(path.Dir(name)) != "docs" {
		return
	}
	for _, block := range fencedBlock.FindAllStringSubmatch(m.pages[name], -1) {
		language, excerpt := block[1], wholeLines(block[2])
		if language == "go" && !slices.ContainsFunc(m.code, func(file string) bool { return strings.Contains(file, excerpt) }) {
			m.report("%s shows code that no test or example has: %q", name, block[2])
		}
	}
}

func (m *manual) checkListed(name string) {
	inDocs, ok := strings.CutPrefix(name, "docs/")
	if !ok {
		return
	}
	_, table, _ := strings.Cut(m.pages["README.md"], "\n## Manual\n")
	if !strings.Contains(table, "]("+name+")") {
		m.report("%s is not in the README's table", name)
	}
	if inDocs != "README.md" && !strings.Contains(m.pages["docs/README.md"], "]("+inDocs+")") {
		m.report("%s is not in the index", name)
	}
}

// wholeLines strips code of its indentation, and puts a line break before it so that a match cannot start within a line.
func wholeLines(code string) string { return "\n" + indentation.ReplaceAllString(code, "") }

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
