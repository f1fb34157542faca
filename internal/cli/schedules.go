package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli/jsonl"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/field"
	"github.com/pocketmq/mq/internal/operator/input"
	"github.com/pocketmq/mq/internal/operator/show"
)

func (a *app) schedulesCommand() *cobra.Command {
	cmd := parent("schedules", "List, declare, run, delete and move schedules",
		a.query("list", "List the schedules, with their next and last tick", a.listSchedules),
		a.declareScheduleCommand(),
		a.command("run SCHEDULE", "Send a schedule's message now, beside its ticks", a.runSchedule),
		a.command("delete SCHEDULE", "Delete a schedule; the messages that it has sent stay", a.deleteSchedule),
		a.query("export [SCHEDULE...]", "Write schedules as JSON Lines, which 'schedules import' reads", a.exportSchedules),
		leaf("import FILE", "Declare the schedules in a JSON Lines file; - is standard input", a.importSchedules))
	cmd.Aliases = []string{"schedule"}
	return cmd
}

func viewSchedule(s mq.Schedule) jsonl.Line { return jsonl.OfSchedule(&s).WithProgress(&s) }

// destination includes the tag, which is the kind of a job.
func destination(m *mq.Message) string {
	if m.Tag == "" {
		return m.Topic
	}
	return m.Topic + " (" + show.Clip(m.Tag, 40) + ")"
}

func scheduleRow(s mq.Schedule) []string {
	tick := func(at time.Time) string {
		if at.IsZero() {
			return "-"
		}
		return show.Time(at)
	}
	return []string{
		s.Name, show.Clip(s.Config.Cron, 40), cmp.Or(s.Config.Zone, "UTC"), destination(&s.Config.Message), tick(s.Next), tick(s.Last),
		show.Number(s.Sent), show.Number(s.Skipped), show.Clip(s.Problem, 200),
	}
}

func (a *app) listSchedules(ctx context.Context, b *mq.Broker, _ []string) error {
	schedules, err := b.Schedules(ctx)
	if err != nil {
		return err
	} else if a.json {
		return list(a, operator.Map(schedules, viewSchedule), nil, "")
	}
	return list(a, schedules, scheduleRow, "No schedules.", "SCHEDULE", "CRON", "ZONE", "TOPIC", "NEXT", "LAST", "SENT", "SKIPPED", "PROBLEM")
}

func (a *app) declareScheduleCommand() *cobra.Command {
	var cfg mq.ScheduleConfig
	var properties []string
	m := &cfg.Message
	cmd := a.command("declare SCHEDULE TOPIC [BODY]", "Create a schedule, or replace all of its settings", func(ctx context.Context, b *mq.Broker, args []string) (err error) {
		m.Topic = args[1]
		if len(args) > 2 {
			m.Body = []byte(args[2])
		}
		m.Properties, err = input.Properties(properties)
		if err != nil {
			return fail(exitInvalid, "--property: %w", err)
		}
		s, err := b.DeclareSchedule(ctx, args[0], cfg)
		if err != nil {
			return err
		}
		return a.report(viewSchedule(s), "Schedule %s sends to %s, in the zone %s. Its next tick is at %s.",
			s.Name, destination(&s.Config.Message), cmp.Or(s.Config.Zone, "UTC"), show.Time(s.Next))
	})
	cmd.Example = `  pocketmq schedules declare nightly-report reports --cron '30 2 * * *' --zone Europe/Berlin --dedup-mode until-done`
	flags := cmd.Flags()
	flags.StringVar(&cfg.Cron, "cron", "", "the `line`: five fields, a name such as @daily, or '@every 90s'")
	flags.StringVar(&cfg.Zone, "zone", "", "the IANA `name` of the time zone (default UTC)")
	flags.StringArrayVar(&m.Keys, "key", nil, "a `key` to find the messages by; may be repeated")
	flags.StringArrayVar(&properties, "property", nil, "a property, as `name=value`; may be repeated")
	for _, f := range field.Except("keys", "properties", "delay", "deliverAt") {
		flags.Var(fieldFlag(m, f), f.Flag, f.Usage)
	}
	_ = cmd.MarkFlagRequired("cron") // The flag exists.
	return cmd
}

func (a *app) runSchedule(ctx context.Context, b *mq.Broker, args []string) error {
	sent, err := b.RunSchedule(ctx, args[0])
	switch {
	case err != nil:
		return err
	case sent.Duplicate:
		return a.report(sentView(sent), "Nothing was sent, since message %s is unfinished.", sent.ID)
	}
	return a.report(sentView(sent), "Sent message %s.", sent.ID)
}

func (a *app) deleteSchedule(ctx context.Context, b *mq.Broker, args []string) error {
	if _, err := findSchedules(ctx, b, args); err != nil {
		return err
	}
	if err := a.confirm(ctx, "delete schedule %s", args[0]); err != nil {
		return err
	}
	return a.reportChange(b.DeleteSchedule(ctx, args[0]), change{Done: "deleted", Schedule: args[0]}, "Deleted schedule %s.", args[0])
}

// findSchedules returns those with the names, or all if there are none.
func findSchedules(ctx context.Context, b *mq.Broker, names []string) (found []mq.Schedule, _ error) {
	all, err := b.Schedules(ctx)
	if err != nil || len(names) == 0 {
		return all, err
	}
	for _, name := range names {
		i := slices.IndexFunc(all, func(s mq.Schedule) bool { return s.Name == name })
		if i < 0 {
			return nil, fail(exitNotFound, "schedule %q not found", name)
		}
		found = append(found, all[i])
	}
	return found, nil
}

func scheduleNames(ctx context.Context, b *mq.Broker) ([]string, error) {
	schedules, err := b.ScheduleStats(ctx)
	return operator.Map(schedules, func(s mq.ScheduleStats) string { return s.Name }), err
}
