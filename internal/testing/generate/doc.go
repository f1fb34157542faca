// Package generate writes the methods that only pass a call of the backend on: in the relay, and at both ends of the
// network. It leaves out each method that has been written by hand. Its tests fail while a generated file is out of
// date, and "go generate ./internal/backend" rewrites them.
package generate
