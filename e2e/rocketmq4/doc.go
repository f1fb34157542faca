// Package rocketmq4 tests the gateway with RocketMQ's official Go client of the 4.x line.
package rocketmq4
