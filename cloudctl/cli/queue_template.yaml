AWSTemplateFormatVersion: "2010-09-09"
Description: The queue from which one cloudctl installation reads interruption notices

Parameters:
  HookTopicArn:
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:sns:[a-z0-9-]+:[0-9]{12}:[A-Za-z0-9_-]+)?"
    ConstraintDescription: must be empty, or the ARN of a standard SNS topic
    Description: Optional. An SNS topic in this region that lifecycle hooks notify. The queue subscribes to it.

Conditions:
  HasHookTopic: !Not [!Equals [!Ref HookTopicArn, ""]]

Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Ref AWS::StackName
      SqsManagedSseEnabled: true
      # Without heartbeats a hook waits for at most two hours, so three outlast any notice that still matters.
      MessageRetentionPeriod: 10800

  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues:
        - !Ref Queue
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: OnlyTls
            Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt Queue.Arn
            Condition:
              Bool:
                aws:SecureTransport: "false"
          - Sid: OurRules
            Effect: Allow
            Principal:
              Service: events.amazonaws.com
            Action: sqs:SendMessage
            Resource: !GetAtt Queue.Arn
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - !GetAtt SpotRule.Arn
                  - !GetAtt CapacityReservationRule.Arn
                  - !GetAtt RebalanceRule.Arn
                  - !GetAtt StateChangeRule.Arn
                  - !GetAtt ScaleInRule.Arn
                  - !GetAtt HealthRule.Arn
          - !If
            - HasHookTopic
            - Sid: HookTopic
              Effect: Allow
              Principal:
                Service: sns.amazonaws.com
              Action: sqs:SendMessage
              Resource: !GetAtt Queue.Arn
              Condition:
                ArnEquals:
                  aws:SourceArn: !Ref HookTopicArn
            - !Ref AWS::NoValue

  SpotRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Spot Instance Interruption Warning]
      Targets:
        - Id: queue
          Arn: !GetAtt Queue.Arn

  # AWS's pages give this warning two names.
  CapacityReservationRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.ec2]
        detail-type:
          - EC2 Capacity Reservation Instance Interruption Warning
          - EC2 Interruptible Capacity Reservation Instance Interruption Warning
      Targets:
        - Id: queue
          Arn: !GetAtt Queue.Arn

  RebalanceRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Instance Rebalance Recommendation]
      Targets:
        - Id: queue
          Arn: !GetAtt Queue.Arn

  # Only these states can lead to a Node's taint or deletion.
  StateChangeRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Instance State-change Notification]
        detail:
          state: [stopping, stopped, shutting-down, terminated]
      Targets:
        - Id: queue
          Arn: !GetAtt Queue.Arn

  # Auto Scaling tells EventBridge of every waiting hook, so a hook needs no notification target.
  ScaleInRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.autoscaling]
        detail-type: [EC2 Instance-terminate Lifecycle Action]
      Targets:
        - Id: queue
          Arn: !GetAtt Queue.Arn

  # Some regions also get copies of other regions' Health events.
  HealthRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.health]
        detail-type: [AWS Health Event]
        detail:
          service: [EC2]
          eventTypeCategory: [scheduledChange]
          eventRegion:
            - !Ref AWS::Region
      Targets:
        - Id: queue
          Arn: !GetAtt Queue.Arn

  HookSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasHookTopic
    DependsOn: QueuePolicy
    Properties:
      TopicArn: !Ref HookTopicArn
      Protocol: sqs
      Endpoint: !GetAtt Queue.Arn

Outputs:
  QueueUrl:
    Description: For interruptions.queueUrl in cloudctl's config
    Value: !Ref Queue
  QueueArn:
    Description: For the role of a lifecycle hook that sends straight to the queue
    Value: !GetAtt Queue.Arn
