// Package schema tests that the generated code matches the files in proto.
package schema
