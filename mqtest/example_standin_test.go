package mqtest_test

import (
	"io"
	"log"
	"os"
	"slices"
	"testing"
)

// exampleT stands in for the *testing.T that an example does not get. It has the methods that mqtest calls.
type exampleT struct {
	testing.TB
	cleanups []func()
}

func (*exampleT) Helper()                           {}
func (*exampleT) Failed() bool                      { return false }
func (*exampleT) Output() io.Writer                 { return os.Stderr }
func (*exampleT) Logf(format string, args ...any)   { log.Printf(format, args...) }
func (*exampleT) Errorf(format string, args ...any) { log.Panicf(format, args...) }
func (*exampleT) Fatalf(format string, args ...any) { log.Panicf(format, args...) }
func (t *exampleT) Cleanup(f func())                { t.cleanups = append(t.cleanups, f) }

func (t *exampleT) end() {
	for _, f := range slices.Backward(t.cleanups) {
		f()
	}
}
