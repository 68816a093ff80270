"""How much of an interval comes from the model?"""
