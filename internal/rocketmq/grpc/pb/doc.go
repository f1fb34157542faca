// Package pb has the messages of RocketMQ's gRPC protocol, generated from proto/pocketmq/rocketmq.
package pb

// ServicePath starts the path of every method.
const ServicePath = "/apache.rocketmq.v2.MessagingService/"
