package install

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

// Checking the source takes a fraction of the time that compiling it does, and these platforms have each system and
// each architecture. Only .ci/cross-build assembles and links, and for all six.
func TestTypeChecksOnOtherPlatformsWithoutCgo(t *testing.T) {
	for _, platform := range []struct{ os, arch string }{{"linux", "arm64"}, {"darwin", "arm64"}, {"windows", "amd64"}} {
		t.Run(platform.os+"-"+platform.arch, func(t *testing.T) {
			loaded, err := packages.Load(&packages.Config{
				Context: t.Context(), Dir: checkout,
				Mode: packages.LoadAllSyntax &^ packages.NeedTypesInfo,
				Env:  append(os.Environ(), "CGO_ENABLED=0", "GOOS="+platform.os, "GOARCH="+platform.arch),
			}, "./...")
			require.NoError(t, err)
			require.NotEmpty(t, loaded)
			for p := range packages.Postorder(loaded) {
				assert.Empty(t, p.Errors, p.ID)
			}
		})
	}
}
