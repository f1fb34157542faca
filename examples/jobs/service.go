package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/jobs"
)

// Mail is the arguments of a mail job.
type Mail struct{ To, Subject string }

var (
	// Mail has a queue of its own, because its limit is not meant for reports.
	sendMail      = jobs.Kind[Mail]{Name: "mail", Queue: "mail", MaxAttempts: 5, Timeout: time.Minute}
	nightlyReport = jobs.Kind[struct{}]{Name: "report", MaxAttempts: 3}
)

const (
	// mailsPerSecond is what each tenant may send.
	mailsPerSecond = 10
	operator       = "ops@example.com"
	// Each mail that is sent leaves a row in this topic, which this group writes to the database.
	rowTopic, rowGroup = "sent-mail", "database"
)

var errNoSuchAddress = errors.New("no such address")

// Systems is what the service needs of the world.
type Systems interface {
	SendMail(ctx context.Context, m Mail) error
	// InsertRows may be given a row again, and should then ignore it.
	InsertRows(ctx context.Context, rows []Row) error
}

// Row records a mail that was sent.
type Row struct {
	ID         mq.MessageID
	Tenant, To string
}

// Service sends the mail of many tenants.
type Service struct {
	broker  *mq.Broker
	client  *jobs.Client
	workers *jobs.Workers
	systems Systems
	log     *slog.Logger
}

// NewService declares the limit and the schedule, as each start-up may.
func NewService(ctx context.Context, b *mq.Broker, systems Systems, log *slog.Logger) (*Service, error) {
	s := &Service{broker: b, client: jobs.NewClient(b), systems: systems, log: log}
	s.workers = jobs.NewWorkers(s.client, &jobs.WorkerOptions{Logger: log})
	s.workers.Use(s.logFailures)
	jobs.Handle(s.workers, sendMail, s.mail)
	jobs.Handle(s.workers, nightlyReport, s.report)

	if _, err := b.DeclareConsumerGroup(ctx, sendMail.Queue, &mq.ConsumerGroupConfig{TenantRateLimit: mailsPerSecond}); err != nil {
		return nil, err
	}
	nightly := jobs.When{Cron: "30 2 * * *", Zone: "Europe/Berlin"}
	if err := nightlyReport.Schedule(ctx, s.client, "nightly-report", nightly, struct{}{}, nil); err != nil {
		return nil, err
	}
	return s, nil
}

// Start runs the jobs and the sink until ctx ends or either fails. Wait returns once both have stopped.
func (s *Service) Start(ctx context.Context) (wait func() error, err error) {
	sink, err := s.broker.NewPushConsumer(ctx, rowGroup, mq.Subscription{Topic: rowTopic}, nil)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	waitForWorkers, err := s.workers.Start(ctx)
	if err != nil {
		stop()
		return nil, errors.Join(err, sink.Close())
	}
	results := make(chan error, 2)
	run := func(part func() error) {
		defer stop()
		results <- part()
	}
	go run(waitForWorkers)
	go run(func() error { return sink.RunBatch(ctx, s.insert, &mq.BatchOptions{Max: 100, Linger: time.Second}) })
	return func() error { return errors.Join(<-results, <-results) }, nil
}

// Newsletter enqueues a mail for each address, all or none. However many they are, other tenants get their turns.
func (s *Service) Newsletter(ctx context.Context, tenant string, addresses []string) (err error) {
	batch := make([]mq.Message, len(addresses))
	for i, to := range addresses {
		batch[i], err = sendMail.Message(Mail{To: to, Subject: "News"}, &jobs.Options{Tenant: tenant})
		if err != nil {
			return err
		}
	}
	_, err = s.broker.NewProducer(nil).SendBatch(ctx, batch)
	return err
}

// ResetPassword enqueues a mail ahead of the newsletters, unless one is on its way to that address.
func (s *Service) ResetPassword(ctx context.Context, tenant, to string) (mq.MessageID, error) {
	opts := &jobs.Options{Priority: 5, Tenant: tenant, UniqueKey: "reset/" + tenant + "/" + to}
	return sendMail.Enqueue(ctx, s.client, Mail{To: to, Subject: "Reset your password"}, opts)
}

func (s *Service) mail(ctx context.Context, j *jobs.Job[Mail]) error {
	err := s.systems.SendMail(ctx, j.Args)
	if errors.Is(err, errNoSuchAddress) {
		return mq.DeadLetter(err)
	}
	j.SendOnAck(mq.Message{Topic: rowTopic, Tenant: j.Tenant, Body: []byte(j.Args.To)})
	return err
}

func (s *Service) report(_ context.Context, j *jobs.Job[struct{}]) error {
	// The tick says which night this is for, however late the job runs.
	subject := fmt.Sprintf("Report of %s UTC", j.DeliverAt.UTC().Format("2006-01-02 15:04"))
	m, err := sendMail.Message(Mail{To: operator, Subject: subject}, nil)
	j.SendOnAck(m)
	return err
}

func (s *Service) insert(ctx context.Context, ds []*mq.Delivery) error {
	rows := make([]Row, len(ds))
	for i, d := range ds {
		rows[i] = Row{ID: d.ID, Tenant: d.Tenant, To: string(d.Body)}
	}
	return s.systems.InsertRows(ctx, rows)
}

func (s *Service) logFailures(ctx context.Context, j *jobs.Info, next func(context.Context) error) error {
	err := next(ctx)
	switch j.Outcome(err) {
	case jobs.Retried:
		s.log.Info("a job will be retried", "kind", j.Kind, "job", j.ID, "attempt", j.Attempt, "error", err)
	case jobs.DeadLettered:
		s.log.Error("a job has failed for good", "kind", j.Kind, "job", j.ID, "error", err)
	}
	return err
}
