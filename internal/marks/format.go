package marks

import "github.com/pocketmq/mq/internal/keys"

// The keys that a dedup.Guard keeps beside its marks. A broker's store has neither, and a guard's
// has no keys.Format, which is how each knows the other's.
var (
	GuardFormat = keys.Key("Df") // the format version
	GuardTime   = keys.Key("Dt") // a recent steady time, below which it does not start again
)
