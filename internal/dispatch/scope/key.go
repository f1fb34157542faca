package scope

import (
	"fmt"

	"github.com/pocketmq/mq/internal/errs"
)

// CheckKey checks the key of a call to a guard.
func CheckKey(key string, maxBytes int) error {
	switch {
	case key == "":
		return errs.Invalid("the key is empty")
	case len(key) > maxBytes:
		return fmt.Errorf("%w: the key has %d bytes, and the most is %d; use a hash of it", errs.ErrTooLarge, len(key), maxBytes)
	}
	return nil
}
