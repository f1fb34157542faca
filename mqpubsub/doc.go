// Package mqpubsub is a driver for [gocloud.dev/pubsub], so that code which uses the Go CDK for SQS or Pub/Sub runs on
// PocketMQ. A CDK topic is a topic, a CDK subscription is a consumer group's subscription to one, and metadata is
// properties. Delivery is at least once.
//
// Use [OpenTopic] and [OpenSubscription] with a broker of your own. Importing the package also registers the scheme
// "pocketmq" for [pubsub.OpenTopic] and [pubsub.OpenSubscription]; see [URLOpener].
//
// # Escaping
//
// In a metadata key, a character that a property's name cannot have is stored as "__0x<hex>__". So is the first one of a
// reserved or blank name, and of the text "__0x". The empty key is stored as "__0x__". Values are stored as they are.
//
// # As
//
// The As functions take a pointer to a variable of these types:
//
//   - Topic and Subscription: *[mq.Broker]
//   - Message.BeforeSend: *[mq.Message], which the callback may change
//   - Message.AfterSend: [mq.SendResult]
//   - Message: *[mq.Delivery]
//
// Errors match those of package mq with [errors.Is].
package mqpubsub
