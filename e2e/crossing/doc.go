// Package crossing sends messages by each of the two RocketMQ protocols and the Go API, and consumes them by all three.
package crossing
