package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSize(t *testing.T) {
	for text, want := range map[string]int64{
		"4096": 4096, "1,048,576": 1 << 20, "512KiB": 512 << 10, " 1.5 gb ": 15e8, "2G": 2e9, "1Mi": 1 << 20, "10 bytes": 10,
		"9007199254740993B": 9007199254740993,
	} {
		got, err := parseSize(text)
		assert.NoError(t, err, "%q", text)
		assert.Equal(t, want, got, "%q", text)
	}
	for _, text := range []string{"1,5GB", "1,500MB", "1.5", "0.5B", "1.000.000", "-1", "1 000MB", "GB", "9EiB", "99EiB", "", " "} {
		got, err := parseSize(text)
		assert.Error(t, err, "%q is read as %v", text, got)
	}
}
