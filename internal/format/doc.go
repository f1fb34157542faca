// Package format holds directories that each version of the stored format has written, and tests that this release
// opens them whole. docs/format.md describes the format, and how to change it.
package format
