# scripts/make-template makes this file from the template's outputs.
output "stream_name" {
  description = "Where producers put their records"
  value       = lookup(aws_cloudformation_stack.tidemark.outputs, "StreamName", null)
}
output "lake" {
  description = "The value for `tidemark --lake`"
  value       = lookup(aws_cloudformation_stack.tidemark.outputs, "Lake", null)
}
output "config_check" {
  description = "\"passed\", and any doubt about the config"
  value       = lookup(aws_cloudformation_stack.tidemark.outputs, "ConfigCheck", null)
}
output "search_endpoint" {
  description = "The value for TIDEMARK_SEARCH_ENDPOINT, or null if the stack has none"
  value       = lookup(aws_cloudformation_stack.tidemark.outputs, "SearchEndpoint", null)
}
output "search_target" {
  description = "The value for TIDEMARK_SEARCH_TARGET, or null if the stack has none"
  value       = lookup(aws_cloudformation_stack.tidemark.outputs, "SearchTarget", null)
}
output "search_url" {
  description = "Where to send signed queries, or null if the stack has none"
  value       = lookup(aws_cloudformation_stack.tidemark.outputs, "SearchUrl", null)
}
output "documents_bucket" {
  description = "Where to put documents, or null if the stack has none"
  value       = lookup(aws_cloudformation_stack.tidemark.outputs, "DocumentsBucket", null)
}
output "documents_queue_arn" {
  description = "Where an existing documents bucket must send its notifications, or null if the stack has none"
  value       = lookup(aws_cloudformation_stack.tidemark.outputs, "DocumentsQueueArn", null)
}
output "documents_dead_letter_queue_arn" {
  description = "The notifications that the loader gave up on, or null if the stack has none"
  value       = lookup(aws_cloudformation_stack.tidemark.outputs, "DocumentsDeadLetterQueueArn", null)
}
output "abandoned_batches" {
  description = "Where Lambda puts the batches that it gives up on"
  value       = lookup(aws_cloudformation_stack.tidemark.outputs, "AbandonedBatches", null)
}
output "log_group" {
  description = "The logs of all the functions"
  value       = lookup(aws_cloudformation_stack.tidemark.outputs, "LogGroup", null)
}
output "alarm_prefix" {
  description = "How the names of the alarms begin, or null if the stack has none"
  value       = lookup(aws_cloudformation_stack.tidemark.outputs, "AlarmPrefix", null)
}
output "dashboard" {
  description = "The name of the CloudWatch dashboard, or null if the stack has none"
  value       = lookup(aws_cloudformation_stack.tidemark.outputs, "Dashboard", null)
}
