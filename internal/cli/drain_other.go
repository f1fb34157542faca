//go:build !linux

package cli

import (
	"context"
	"io"
)

// awaitDrain returns at once, since only Linux tells a pipe's writer how much is unread.
func awaitDrain(context.Context, io.Writer) error { return nil }
