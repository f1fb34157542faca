package grpc

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"

	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rocketmq"
	"github.com/pocketmq/mq/internal/rocketmq/grpc/pb"
	"github.com/pocketmq/mq/mqtype"
)

// maxQueues is how many queues of each broker a client is told of. It makes no difference which it names, since the broker chooses
// the queue of a send, and a receive serves the whole topic.
const maxQueues = 16

var acceptedTypes = map[mqtype.TopicType][]pb.MessageType{
	mqtype.Mixed:       {pb.MessageType_NORMAL, pb.MessageType_FIFO, pb.MessageType_DELAY, pb.MessageType_TRANSACTION, pb.MessageType_PRIORITY},
	mqtype.Normal:      {pb.MessageType_NORMAL},
	mqtype.FIFO:        {pb.MessageType_FIFO},
	mqtype.Delay:       {pb.MessageType_DELAY},
	mqtype.Transaction: {pb.MessageType_TRANSACTION},
	mqtype.Priority:    {pb.MessageType_PRIORITY},
}

// rejectsUnknownTypes reports whether the client may be an older one that cannot read a route with PRIORITY in it. It
// gets a mixed topic's route without that, and is told to leave the check of a message's type to the broker.
func rejectsUnknownTypes(ctx context.Context) bool {
	language := callOf(ctx).language
	return language == "JAVA" || language == "DOTNET"
}

func (s *Server) route(ctx context.Context, topic string) (rocketmq.Route, error) {
	route, err := s.host.Route(ctx, topic)
	return route, withCode(withCode(err, errs.ErrInvalid, pb.Code_ILLEGAL_TOPIC), errs.ErrNotFound, pb.Code_TOPIC_NOT_FOUND)
}

func (s *Server) queues(ctx context.Context, topic *pb.Resource, used *pb.Endpoints) (queues []*pb.MessageQueue, err error) {
	route, err := s.route(ctx, topic.GetName())
	if err != nil {
		return nil, err
	}
	if s.host.Advertise != "" || len(used.GetAddresses()) == 0 {
		local, _ := ctx.Value(http.LocalAddrContextKey).(net.Addr)
		used, err = endpointsOf(cmp.Or(s.host.Advertised(local), callOf(ctx).authority))
		if err != nil {
			return nil, err
		}
	}
	types := acceptedTypes[route.Type]
	if route.Type == mqtype.Mixed && rejectsUnknownTypes(ctx) {
		types = slices.DeleteFunc(slices.Clone(types), func(t pb.MessageType) bool { return t == pb.MessageType_PRIORITY })
	}
	for _, b := range route.Brokers {
		broker := &pb.Broker{Name: b.Name, Endpoints: used}
		for id := range int32(min(b.Queues, maxQueues)) {
			// Clients keep a route for 30 s, so a topic's permission is left to each call.
			queues = append(queues, &pb.MessageQueue{
				Topic: topic, Id: id, Permission: pb.Permission_READ_WRITE, Broker: broker, AcceptMessageTypes: types,
			})
		}
	}
	return queues, nil
}

func endpointsOf(address string) (*pb.Endpoints, error) {
	host, digits, _ := net.SplitHostPort(address)
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return nil, refuse(pb.Code_BAD_REQUEST, "a route needs a host and a port, which %.64q is not", address)
	}
	scheme := pb.AddressScheme_DOMAIN_NAME
	if ip, _ := netip.ParseAddr(host); ip.Is4() {
		scheme = pb.AddressScheme_IPv4
	} else if ip.Is6() {
		scheme = pb.AddressScheme_IPv6
	}
	return &pb.Endpoints{Scheme: scheme, Addresses: []*pb.Address{{Host: host, Port: int32(port)}}}, nil
}

func (s *Server) queryRoute(ctx context.Context, c *client, req *pb.QueryRouteRequest) *pb.QueryRouteResponse {
	defer c.noteRoute()
	queues, err := s.queues(ctx, req.Topic, req.Endpoints)
	return &pb.QueryRouteResponse{Status: status(err), MessageQueues: queues}
}

// queryAssignment has only the first broker, whose polls serve all shards. So it stays the same when the topic grows.
func (s *Server) queryAssignment(ctx context.Context, _ *client, req *pb.QueryAssignmentRequest) *pb.QueryAssignmentResponse {
	queues, err := s.queues(ctx, req.Topic, req.Endpoints)
	if err != nil {
		return &pb.QueryAssignmentResponse{Status: status(err)}
	}
	queues = slices.DeleteFunc(queues, func(q *pb.MessageQueue) bool { return q.Broker.Name != rocketmq.BrokerName })
	switch group, err := s.host.GroupWithinReach(ctx, req.GetGroup().GetName()); {
	case err != nil && !errors.Is(err, errs.ErrNotFound): // a receive creates a missing group, or refuses to
		return &pb.QueryAssignmentResponse{Status: status(withCode(err, errs.ErrInvalid, pb.Code_ILLEGAL_CONSUMER_GROUP))}
	case err != nil || group.Config.Order == mqtype.OrderNone:
		queues = queues[:1]
		queues[0].Id = -1
	}
	res := &pb.QueryAssignmentResponse{Status: status(nil)}
	for _, queue := range queues {
		res.Assignments = append(res.Assignments, &pb.Assignment{MessageQueue: queue})
	}
	return res
}
