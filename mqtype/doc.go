// Package mqtype defines the configuration, statistics and enumerations of package mq, which has an alias for each.
// Programs write mq.TopicConfig, and look here for its fields. The package imports only the standard library, so that
// every layer of the broker can use the same types.
//
// An enumeration marshals as the name that its String method returns. A zero that stands for the default is the empty
// text. The numbers of the constants are stored, and never change.
package mqtype
