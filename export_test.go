package mq

// OpenStoreOn is OpenStore with the time and the randomness given.
var OpenStoreOn = openStore
