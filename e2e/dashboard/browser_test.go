package dashboard

import (
	"errors"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/go-rod/rod/lib/proto"
	"github.com/stretchr/testify/require"
)

// chromium is shared by all tests, and started by the first.
var (
	chromium *launcher.Launcher
	connect  = sync.OnceValues(func() (*rod.Browser, error) {
		bin, err := exec.LookPath("chromium")
		if err != nil {
			return nil, err
		}
		l := launcher.New().Bin(bin).Leakless(false).NoSandbox(os.Geteuid() == 0).
			Set("disable-gpu").Set("disable-quic").Set("disable-background-networking").Set("disable-component-update")
		address, err := l.Launch()
		if err != nil {
			return nil, err
		}
		chromium = l
		browser := rod.New().ControlURL(address)
		return browser, browser.Connect()
	})
)

func TestMain(m *testing.M) {
	m.Run()
	if chromium != nil {
		chromium.Kill()
		chromium.Cleanup()
	}
}

// newTab returns a tab of 1280×800 whose failures fail the test, as do violations of the content security policy and errors
// in scripts. Its live pages update ten times as often as they would.
func newTab(t *testing.T) *rod.Page {
	browser, err := connect()
	if errors.Is(err, exec.ErrNotFound) && os.Getenv("POCKETMQ_TEST_REQUIRE_CHROMIUM") == "" {
		t.Skip("chromium is not on PATH")
	}
	require.NoError(t, err)
	tab, err := browser.Page(proto.TargetCreateTarget{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = tab.Close() })
	tab = tab.Timeout(time.Minute).WithPanic(func(err any) { require.FailNow(t, "the browser failed", err) })
	tab.MustSetViewport(1280, 800, 1, false).MustEvalOnNewDocument(`
		const later = setTimeout;
		window.setTimeout = (f, ms) => later(f, ms / 10);
		addEventListener("error", (e) => sessionStorage.complaint = e.message);
		addEventListener("securitypolicyviolation", (e) => sessionStorage.complaint = e.violatedDirective);`)
	t.Cleanup(func() {
		if !t.Failed() {
			require.Empty(t, tab.MustEval(`() => sessionStorage.complaint ?? ""`).Str())
		}
	})
	return tab
}

func open(t *testing.T, address string) *rod.Page {
	return newTab(t).MustNavigate(address).MustWaitLoad()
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

func textOf(tab *rod.Page, selector string) string { return tab.MustElement(selector).MustText() }

// textsOf returns the text of each element that matches now.
func textsOf(tab *rod.Page, selector string) (texts []string) {
	for _, text := range tab.MustEval(`(s) => Array.from(document.querySelectorAll(s), (e) => e.innerText)`, selector).Arr() {
		texts = append(texts, text.Str())
	}
	return texts
}

// fill replaces what a form's input holds.
func fill(tab *rod.Page, name, text string) {
	tab.MustElement("main [name=" + name + "]").MustSelectAllText().MustInput(text)
}
