// Package redisdedup tests dedup/redisdedup against servers that it starts from the redis-server in the path. From the
// repository's root:
//
//	.ci/with-databases go -C e2e test ./redisdedup
package redisdedup
