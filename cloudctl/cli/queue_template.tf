# A module for the queue from which one cloudctl installation reads interruption notices.

terraform {
  required_providers {
    aws = {
      source = "hashicorp/aws"
    }
  }
}

variable "name" {
  description = "The queue's name. Each installation needs a queue of its own."
  type        = string

  validation {
    condition     = can(regex("^[A-Za-z0-9_-]{1,80}$", var.name))
    error_message = "It must be 1 to 80 letters, digits, hyphens or underscores."
  }
}

variable "hook_topic_arn" {
  description = "Optional. An existing SNS topic in this region that lifecycle hooks notify. The queue subscribes to it."
  type        = string
  default     = ""
  nullable    = false

  validation {
    condition     = can(regex("^(arn:[a-z-]+:sns:[a-z0-9-]+:[0-9]{12}:[A-Za-z0-9_-]+)?$", var.hook_topic_arn))
    error_message = "It must be empty, or the ARN of a standard SNS topic."
  }
}

locals {
  # The provider's versions disagree on the attribute of aws_region that names it.
  region = split(":", aws_sqs_queue.this.arn)[3]

  patterns = {
    spot = jsonencode({
      source      = ["aws.ec2"]
      detail-type = ["EC2 Spot Instance Interruption Warning"]
    })

    # AWS's pages give this warning two names.
    reservation = jsonencode({
      source = ["aws.ec2"]
      detail-type = [
        "EC2 Capacity Reservation Instance Interruption Warning",
        "EC2 Interruptible Capacity Reservation Instance Interruption Warning",
      ]
    })

    rebalance = jsonencode({
      source      = ["aws.ec2"]
      detail-type = ["EC2 Instance Rebalance Recommendation"]
    })

    # Only these states can lead to a Node's taint or deletion.
    state-change = jsonencode({
      source      = ["aws.ec2"]
      detail-type = ["EC2 Instance State-change Notification"]
      detail      = { state = ["stopping", "stopped", "shutting-down", "terminated"] }
    })

    # Auto Scaling tells EventBridge of every waiting hook, so a hook needs no notification target.
    scale-in = jsonencode({
      source      = ["aws.autoscaling"]
      detail-type = ["EC2 Instance-terminate Lifecycle Action"]
    })

    # Some regions also get copies of other regions' Health events.
    health = jsonencode({
      source      = ["aws.health"]
      detail-type = ["AWS Health Event"]
      detail = {
        service           = ["EC2"]
        eventTypeCategory = ["scheduledChange"]
        eventRegion       = [local.region]
      }
    })
  }

  topic_arns = var.hook_topic_arn == "" ? [] : [var.hook_topic_arn]
}

resource "aws_sqs_queue" "this" {
  name                    = var.name
  sqs_managed_sse_enabled = true
  # Without heartbeats a hook waits for at most two hours, so three outlast any notice that still matters.
  message_retention_seconds = 10800
}

resource "aws_sqs_queue_policy" "this" {
  queue_url = aws_sqs_queue.this.url
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = concat(
      [
        {
          Sid       = "OnlyTls"
          Effect    = "Deny"
          Principal = "*"
          Action    = "sqs:*"
          Resource  = aws_sqs_queue.this.arn
          Condition = { Bool = { "aws:SecureTransport" = "false" } }
        },
        {
          Sid       = "OurRules"
          Effect    = "Allow"
          Principal = { Service = "events.amazonaws.com" }
          Action    = "sqs:SendMessage"
          Resource  = aws_sqs_queue.this.arn
          Condition = { ArnEquals = { "aws:SourceArn" = [for rule in aws_cloudwatch_event_rule.this : rule.arn] } }
        },
      ],
      [
        for topic_arn in local.topic_arns : {
          Sid       = "HookTopic"
          Effect    = "Allow"
          Principal = { Service = "sns.amazonaws.com" }
          Action    = "sqs:SendMessage"
          Resource  = aws_sqs_queue.this.arn
          Condition = { ArnEquals = { "aws:SourceArn" = topic_arn } }
        }
      ],
    )
  })
}

resource "aws_cloudwatch_event_rule" "this" {
  for_each = local.patterns

  # A rule would overwrite another of the same name, so each gets a suffix. That leaves 38 characters.
  name_prefix   = "${substr(var.name, 0, 24)}-${each.key}-"
  event_pattern = each.value
}

resource "aws_cloudwatch_event_target" "this" {
  for_each = local.patterns

  rule      = aws_cloudwatch_event_rule.this[each.key].name
  target_id = "queue"
  arn       = aws_sqs_queue.this.arn
}

resource "aws_sns_topic_subscription" "hooks" {
  count = length(local.topic_arns)

  topic_arn  = var.hook_topic_arn
  protocol   = "sqs"
  endpoint   = aws_sqs_queue.this.arn
  depends_on = [aws_sqs_queue_policy.this]
}

output "queue_url" {
  description = "For interruptions.queueUrl in cloudctl's config"
  value       = aws_sqs_queue.this.url
}

output "queue_arn" {
  description = "For the role of a lifecycle hook that sends straight to the queue"
  value       = aws_sqs_queue.this.arn
}
