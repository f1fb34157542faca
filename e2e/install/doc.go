// Package install tests what a user gets. It fetches the working tree's module as the go command would, from a zip and
// from a git URL, runs what comes of that, and type-checks the module for other platforms. It needs git.
package install
