package install

import (
	"archive/zip"
	"bufio"
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/testing/sample"
)

func TestZipIsSmallAndHasTheLicence(t *testing.T) {
	packed := moduleZip(t, snapshot(t))
	assert.Less(t, len(packed), 3<<20, "every user downloads this; has a binary or a data directory got in?")
	files, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	require.NoError(t, err)
	licence, err := files.Open(modulePath + "@" + version + "/LICENSE")
	require.NoError(t, err)
	require.NoError(t, licence.Close())
}

func TestInstalls(t *testing.T) {
	here := shell{}
	// Dependencies come from the machine's module cache where it has them.
	upstream := fileURL(filepath.Join(here.run(t, "go", "env", "GOMODCACHE"), "cache", "download")) + "," + here.run(t, "go", "env", "GOPROXY")
	publishers := map[string]func(*testing.T, string, string) []string{"zip": publishZip, "git": publishGit}
	chosen := sample.Every(2, t.Name())
	for i, name := range []string{"zip", "git"} {
		if !chosen(i) {
			continue
		}
		publish := publishers[name]
		t.Run(name, func(t *testing.T) {
			bin := t.TempDir()
			user := shell{t.TempDir(), append(publish(t, snapshot(t), upstream),
				"GOMODCACHE="+t.TempDir(), "GOBIN="+bin, "GOSUMDB=off", "GOWORK=off", "CGO_ENABLED=0",
				"POCKETMQ_DIR=", "POCKETMQ_ADDR=", "POCKETMQ_TOKEN=",
				// Without paths, what one module cache has compiled serves the next. Optimising would only take time.
				"GOFLAGS=-modcacherw -buildvcs=false -trimpath '-gcflags=all=-N -l -dwarf=false' -ldflags=-w",
			)}

			require.NoError(t, os.CopyFS(user.dir, os.DirFS("testdata/shop")))
			user.run(t, "go", "mod", "init", "example.com/shop")
			user.run(t, "go", "get", modulePath+"@latest")
			assert.Equal(t, "billing got paid", user.run(t, "go", "run", ".", "data"))

			user.run(t, "go", "install", modulePath+"/cmd/pocketmq@latest")
			pocketmq := filepath.Join(bin, "pocketmq")
			assert.Contains(t, user.run(t, pocketmq, "version"), "pocketmq "+version+",")
			url := serve(t, user, pocketmq)
			user.run(t, pocketmq, "--addr", url, "send", "orders", "shipped")
			assert.Regexp(t, `(?s)paid.*shipped`, user.run(t, pocketmq, "--addr", url, "consume", "audit", "orders", "--create"))

			page := get(t, url+"/")
			assert.Contains(t, page, "billing")
			assets := regexp.MustCompile(`(?:href|src)="([^"#]+\.(?:css|js|svg)[^"#]*)`).FindAllStringSubmatch(page, -1)
			require.NotEmpty(t, assets)
			for _, asset := range assets {
				assert.NotEmpty(t, get(t, url+"/"+asset[1]), asset[1])
			}
		})
	}
}

// serve serves the shop's directory until the test ends, and returns the URL.
func serve(t *testing.T, user shell, pocketmq string) string {
	server := user.command(t, pocketmq, "serve", "--dir", "data", "--listen", "127.0.0.1:0")
	server.Stderr = t.Output()
	out, err := server.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // the test's context has killed it
	line, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	url := regexp.MustCompile(`http://[\d.:]+`).FindString(line)
	require.NotEmpty(t, url, line)
	return url
}

func get(t *testing.T, url string) string {
	t.Helper()
	answer, err := http.Get(url)
	require.NoError(t, err)
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, answer.StatusCode, url)
	return strings.TrimSpace(string(body))
}
