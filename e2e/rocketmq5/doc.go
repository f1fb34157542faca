// Package rocketmq5 tests the gateway with RocketMQ's official 5.x client for Node.
package rocketmq5
