// Package dashboard tests the dashboard in headless Chromium. From the repository's root:
//
//	.ci/with-chromium go -C e2e test -count=1 ./dashboard
//
// Without a chromium on PATH, the tests are skipped.
package dashboard
