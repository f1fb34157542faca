package dashboard

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/go-rod/rod/lib/proto"
	"github.com/stretchr/testify/require"
)

// newTab starts a browser, and returns a tab whose failures fail the test. The tab notes violations of the
// content security policy and errors in scripts, for requireNoProblem.
func newTab(t *testing.T) *rod.Page {
	bin, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("POCKETMQ_TEST_REQUIRE_CHROMIUM") == "" {
		t.Skip("chromium is not on PATH")
	}
	require.NoError(t, err)
	l := launcher.New().Bin(bin).Leakless(false).NoSandbox(os.Geteuid() == 0).
		Set("disable-gpu").Set("disable-quic").Set("disable-background-networking").Set("disable-component-update")
	address, err := l.Launch()
	require.NoError(t, err)
	t.Cleanup(func() {
		l.Kill()
		l.Cleanup()
	})
	browser := rod.New().Context(t.Context()).ControlURL(address)
	require.NoError(t, browser.Connect())
	tab, err := browser.Page(proto.TargetCreateTarget{})
	require.NoError(t, err)
	tab = tab.Timeout(time.Minute).WithPanic(func(err any) { require.FailNow(t, "the browser failed", err) })
	tab.MustEvalOnNewDocument(`
		addEventListener("error", (e) => sessionStorage.complaint = e.message);
		addEventListener("securitypolicyviolation", (e) => sessionStorage.complaint = e.violatedDirective);`)
	return tab
}

func requireNoProblem(t *testing.T, tab *rod.Page) {
	require.Empty(t, tab.MustEval(`() => sessionStorage.complaint ?? ""`).Str())
}

// follow does something that leads to another page, and waits for that.
func follow(tab *rod.Page, do func()) {
	loaded := tab.WaitNavigation(proto.PageLifecycleEventNameLoad)
	do()
	loaded()
}

func click(tab *rod.Page, selector, text string) {
	follow(tab, func() { tab.MustElementR(selector, text).MustClick() })
}
