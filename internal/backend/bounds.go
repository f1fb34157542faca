package backend

import "time"

// An engine keeps to these, and a router does for several engines together.
const (
	// ReceiveBytes is the size at which a receive or a poll stops, whatever its Max.
	ReceiveBytes = 32 << 20
	// BatchBytes is the size at which a batch is full, whatever its Max.
	BatchBytes = 16 << 20
	// ListedTenants is the length of a breakdown.
	ListedTenants = 100
	// UnknownGroupTime is how long Await waits for a group that does not exist or reads only other topics, while others read this
	// one. It is real time, since it is for a consumer that is starting.
	UnknownGroupTime = 5 * time.Second
	// FreezeTime is the real time for which a shard stays frozen unless it is pinned.
	FreezeTime = 5 * time.Second
)
