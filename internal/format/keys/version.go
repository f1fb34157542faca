package keys

import (
	"fmt"
	"strconv"

	"github.com/pocketmq/mq/storage"
)

// Version returns a format's version as it is stored.
func Version(n int) []byte { return strconv.AppendInt(nil, int64(n), 10) }

// CheckVersion refuses a store whose version, as it is stored, is not one from 1 to newest.
func CheckVersion(stored []byte, newest int) error {
	switch version, err := strconv.Atoi(string(stored)); {
	case err != nil || version < 1:
		return fmt.Errorf("%w: it holds other data", storage.ErrForeign)
	case version > newest:
		return fmt.Errorf("%w that this release can read: it has format version %d, and the newest known is %d; upgrade PocketMQ",
			storage.ErrForeign, version, newest)
	}
	return nil
}
